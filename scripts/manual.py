"""Build the manual as a site, with Zensical. Run it as `python -m scripts.manual`.

Beside `docs/`, it has pages from the README, the catalogue and the docstrings, and copies of the files that they link.
"""

import argparse
import importlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from typing import Any

import griffe

from leaderboards import catalogue
from leaderboards.tables import escape

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = (
    "benchmark",
    "leaderboards",
    "metrics",
    *(f"modules{part}" for part in ("", ".language", ".federated", ".classifier", ".networks")),
    *(f"datamodules.{part}" for part in ("language", "federated", "classifier", "sources")),
)
_OUTSIDE_LINK = re.compile(r"\[([^\]]*)\]\(\.\./([^)#]+)[^)]*\)")


class FencedExamples(griffe.Extension):
    """Shows the `Example:` that ends a docstring as code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and "\nExample:\n" in obj.docstring.value:
            text, _heading, example = obj.docstring.value.partition("\nExample:\n")
            obj.docstring.value = f"{text}\n```\n{dedent(example)}\n```"


def build(out: Path) -> int:
    """Write the site, and return the exit status. A broken link is an error."""
    with TemporaryDirectory() as scratch:
        _gather(Path(scratch, "docs"))
        shutil.copy(ROOT / "mkdocs.yml", scratch)
        command, variables = [sys.executable, "-m", "zensical", "build", "--strict"], {"PYTHONPATH": str(ROOT)}
        if not (status := subprocess.run(command, cwd=scratch, env=os.environ | variables).returncode):
            shutil.copytree(Path(scratch, "site"), out, dirs_exist_ok=True)
    return status


def _gather(folder: Path) -> None:
    """Write all pages and the files that they link."""
    shutil.copytree(ROOT / "docs", folder)
    readme = re.sub(r"\]\((?!https?:|#)", "](../", (ROOT / "README.md").read_text(encoding="utf-8"))
    pages = {page: page.read_text(encoding="utf-8") for page in folder.glob("*.md")}
    pages |= {folder / "index.md": readme.replace("](../docs/", "](")}
    pages |= {folder / "sources.md": sources(), folder / "api.md": api()}

    def inside(link: re.Match[str]) -> str:
        """Point a link to one of the project's files at a copy. A folder has none, and loses its link."""
        if (ROOT / link[2]).is_dir():
            return link[1]
        (copy := folder / "source" / f"{link[2].lstrip('.')}.txt").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / link[2], copy)
        return f"[{link[1]}]({copy.relative_to(folder).as_posix()})"

    for page, text in pages.items():
        # In a table's code, GitHub needs a bar to be escaped, and Zensical would show the backslash.
        text = re.sub(r"`[^`\n]*`", lambda code: code[0].replace("\\|", "|"), text)
        page.write_text(_OUTSIDE_LINK.sub(inside, text), encoding="utf-8")


def sources() -> str:
    methods, attacks = catalogue.methods(), catalogue.attacks()
    groups = {f"{family.capitalize()} methods": methods[family] for family in ("language", "federated", "classifier")}
    groups |= {"Server rules": methods["server_rules"], "Metrics": catalogue.metrics()}
    groups |= {"Attacks": attacks["language"] | attacks["supervised"], "Data sets": catalogue.data_sets()}
    lines = ["# Methods, metrics and their papers", "", "`python -m benchmark cite NAME ...` prints their BibTeX."]
    for title, entries in groups.items():
        lines += ["", f"## {title}", "", "| Name | What it is | How ours differs |", "|---|---|---|"]
        for key, entry in entries.items():
            about = f"{escape(entry.about)} {'Builds on ' * entry.own}{_links(entry.papers)}"
            lines.append(f"| {escape(entry.name)} (`{key}`) | {about} | {escape(entry.differs or '')} |")
    return "\n".join(lines)


def api() -> str:
    lines = ["# API reference", "These are the supported names. Import each from the package under which it is listed."]
    for name in PACKAGES:
        package = importlib.import_module(name)
        lines.append(f"## `{name}`")
        for value in (getattr(package, own) for own in package.__all__):
            # A type alias has no docstring of its own.
            if value.__module__.startswith(("benchmark", "datamodules", "leaderboards", "metrics", "modules")):
                lines.append(f"::: {value.__module__}.{value.__name__}")
    return "\n\n".join(lines)


def _links(keys: Iterable[str]) -> str:
    return "; ".join(f"[{paper.short}]({paper.link})" for paper in map(catalogue.papers().__getitem__, keys))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.manual", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("site/manual"), help="where to write (default: site/manual)")
    sys.exit(build(parser.parse_args().out))
