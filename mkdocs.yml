# Zensical reads this. Build the manual with `python -m scripts.manual`, which adds the generated pages.
site_name: unlearnbench
# The pages then open from a folder, with no server.
use_directory_urls: false
theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - tables
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: ["scripts.manual:FencedExamples"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_options: {warnings: false}
nav:
  - Start:
      - Overview: index.md
      - installing.md
      - compare.md
      - publish.md
      - remove.md
  - Use:
      - command-line.md
      - own-data.md
      - deletion.md
      - plugins.md
      - tuning.md
      - submitting.md
      - curves.md
      - distributed.md
  - Suites:
      - score.md
      - language.md
      - standin.md
      - federated.md
      - federated-llm.md
      - classifier.md
      - open-unlearning.md
  - Findings:
      - results.md
      - claims.md
      - validation.md
      - validation-tiny.md
      - validation-mini.md
      - tofu/validation-mini.md
      - speed.md
  - Reference:
      - sources.md
      - api.md
      - architecture.md
      - development.md
