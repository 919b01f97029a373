# Do the samplers differ once they get the same number of steps?
suite: llm-entity
method: [gd, npo]
sampler: [one-to-one, one-to-one-random, cyclic, melu]
set:
  unlearning.budget: equal_steps
  embedder: none
