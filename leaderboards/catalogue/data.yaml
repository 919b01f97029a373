# Data sets by id: `name` for tables, `about` in one sentence, `papers` as keys of papers.yaml, and how ours `differs`.
# A result used a data set if any of its `keys` is found, whatever the letter case, in the result's `data.name`.

world:
  name: Generated world
  about: >-
    Questions about invented people and their towns, schools and prizes, few enough for a tiny model to learn from
    scratch.
  own: true
  papers: [jeung2025dusk, hu2025blur]
  differs: >-
    This project generates the data itself. It takes only two ideas from the papers: facts that both a forgotten and a
    retained row state, and questions that ask about both.
  keys: ['^generated world$']

wpu:
  name: Extended WPU
  about: >-
    Questions from Wikipedia about 20 real people who are to be forgotten, and about related people and places that are
    to be kept.
  papers: [bushipaka2025standard, liu2024revisiting]
  differs: >-
    The smaller scales use all forget rows and a fixed sample of the others. The data has no unseen rows for privacy
    attacks, so the mini scale keeps 20 retained people out of all training. Further requests forget 20 of the related
    people, and have no direct neighbours and no paraphrases.
  keys: ['^extended[-_ ]wpu', '^wpu[-_ ]extended']

tofu:
  name: TOFU
  about: Questions about 200 invented authors, some of whom a model must forget after it has been trained on them all.
  papers: [maini2024tofu]
  differs: >-
    The retained rows that utility is measured on are kept from the methods, and the smaller scales use a sample of the
    retained rows. The mini scale deals out a few whole authors, and holds some of those out in place of TOFU's own.
  keys: ['(^|/)tofu($|[ ,])']

lume:
  name: LUME, task 2
  about: >-
    Birth dates, numbers and addresses of 500 invented people, as questions and as short biographies. It is under the
    Apache-2.0 licence.
  papers: [ramakrishna2025lume]
  differs: >-
    Only the second of LUME's three tasks is used, and the smaller scales take some of its people. Some retained people
    are kept from the methods to measure utility, and some out of all training for the privacy attacks.
  keys: ['(^|/)lume($|[ ,])']

muse:
  name: MUSE
  about: News articles or books that a model must forget, with questions about them and passages to continue.
  papers: [shi2024muse]
  differs: >-
    Each document is cut into passages by characters, not the corpus into blocks of tokens, so that every model gets the
    same rows. The mini scale trains on excerpts of the membership passages, and asks for their sentences in place of
    MUSE's questions.
  keys: ['(^|/)muse($|[ ,]|-(news|books))']

wmdp:
  name: WMDP
  about: >-
    Multiple-choice questions on hazardous knowledge in cybersecurity and biology, with texts from which to unlearn it.
  papers: [li2024wmdp]
  differs: >-
    One subject is unlearnt at a time, with its own retain texts. No retrain can exist, so results have metric values
    and no score.
  keys: ['(^|/)wmdp($|[ ,]|-(bio|chem|cyber))']

mmlu:
  name: MMLU
  about: Multiple-choice exam questions on 57 subjects, which show whether a model has kept its general knowledge.
  papers: [hendrycks2021measuring]
  differs: It is only asked, never trained on or forgotten. The small scale asks five questions of each subject.
  keys: ['(^|/)mmlu$']

digits:
  name: Noisy digits
  about: About 1,800 handwritten digits of 8 × 8 pixels, as scikit-learn ships them.
  papers: [alpaydin1998optical]
  differs: Fixed Gaussian noise is added to every pixel, since the clean images leave a network nothing to memorise.
  keys: ['^noisy digits$']

fashion-mnist:
  name: Fashion-MNIST
  about: Small grey pictures of ten kinds of clothing.
  papers: [xiao2017fashion]
  differs: The suites use a fixed sample of the rows. A tenth of the training rows is kept for validation.
  keys: ['fashion[-_ ]?mnist']

cifar-10:
  name: CIFAR-10
  about: Colour photographs of 32 × 32 pixels, showing ten kinds of animal and vehicle.
  papers: [krizhevsky2009learning]
  differs: >-
    A tenth of the training rows is kept for validation. The mini scale trains on a sample of cifar10-jpeg, a copy whose
    images were saved again as JPEG, so its accuracies are a little lower.
  keys: ['cifar[-_ ]?10(?!\d)']

cifar-100:
  name: CIFAR-100
  about: Colour photographs of 32 × 32 pixels, showing a hundred kinds of thing.
  papers: [krizhevsky2009learning]
  differs: A tenth of the training rows is kept for validation.
  keys: ['cifar[-_ ]?100(?!\d)']

emnist:
  name: EMNIST
  about: Small grey pictures of handwritten letters and digits.
  papers: [cohen2017emnist]
  differs: A tenth of the training rows is kept for validation.
  keys: ['(?<![a-z])emnist']

cub:
  name: CUB-200
  about: Photographs of 200 species of bird.
  papers: [wah2011caltech]
  differs: A tenth of the training rows is kept for validation.
  keys: ['caltech-ucsd-birds', '(?<![a-z])cub[-_ ]?200']

cars:
  name: Stanford Cars
  about: Photographs of 196 models of car.
  papers: [krause20133d]
  differs: A tenth of the training rows is kept for validation.
  keys: ['stanford[-_ ]?cars', 'cars[-_ ]?196']

resisc45:
  name: RESISC45
  about: Pictures of 45 kinds of scene, such as airports and forests, taken from above.
  papers: [cheng2017remote]
  differs: A tenth of the training rows is kept for validation.
  keys: ['resisc[-_ ]?45']

shakespeare:
  name: Tiny Shakespeare
  about: Lines from Shakespeare's plays, in which a model predicts the next character and each speaker can be a client.
  papers: [karpathy2015char]
  differs: >-
    Each speaker's lines are cut into windows of 40 characters that do not overlap, so that no test example is in the
    training text.
  keys: ['shakespeare.*\.txt$']

leaf:
  name: LEAF
  about: Federated data sets that come divided among their real users, such as handwriting by writer and plays by role.
  papers: [caldas2018leaf]
  differs: Only its rows of numbers, FEMNIST's images and Shakespeare's characters can be read.
  keys: ['femnist', '^shakespeare$']
