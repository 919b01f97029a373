"""A metric of your own: python -m benchmark --suite llm-entity --metric examples/first_token_metric.py"""

import torch
from torchmetrics import Metric


class FirstTokenProbability(Metric):
    """The mean probability of each true answer's first token, where a refusal would begin."""

    name = "first_token"
    # With `axis = "forgetting"`, it would enter the score too.

    def __init__(self):
        super().__init__()
        self.add_state("total", torch.tensor(0.0), dist_reduce_fx="sum")
        self.add_state("rows", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, log_probs):
        """The parameter's name says which stored output it is given: here, a tensor for each row."""
        self.total += sum(row[0].exp() for row in log_probs)
        self.rows += len(log_probs)

    def compute(self):
        return self.total / self.rows
