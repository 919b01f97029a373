"""Estimate the memory and the disk of a federation's language jobs."""

from dataclasses import replace

from benchmark.core.estimate import FLOAT, Demand, Effort, Estimator
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job
from benchmark.tasks.federated.memory import count_updates
from benchmark.tasks.language.memory import LanguageEstimator

# The initial weights and the server's, a client's with its gradient, and the two moments of the server's rule.
_VECTORS_OF_A_ROUND = 6


class FederatedLanguageEstimator(Estimator):
    """Adds the vectors of weights that a round holds to the estimate of one client's training."""

    def __init__(self, language: LanguageEstimator, clients: int) -> None:
        super().__init__(language.resident, language.downloads, language.note)
        self.language, self.clients = replace(language, unlearning_rank=language.training_rank), clients

    @property
    def effort(self) -> Effort:
        return self.language.effort

    def demand(self, job: Job, hardware: Hardware) -> Demand:
        language, is_method = self.language, "method" in job.inputs
        if job.kind == "evaluations" or job.inputs.keys() & {"control", "is_pretraining", "vocabulary", "samples"}:
            return language.demand(job, hardware)
        own = language.demand(job if is_method else replace(job, inputs={"training": None}), hardware)
        updates, kept, history = count_updates(job, self.clients, language.setup.settings.training)
        vector = FLOAT * language.shape.trained(language.training_rank)
        # A language method has a model beside the server's.
        held = vector * (_VECTORS_OF_A_ROUND + updates + kept) + FLOAT * language.shape.weights * is_method
        stored = own.stored + vector * (2 if is_method else 1 + kept + history)
        if hardware.accelerator == "cpu":
            return replace(own, host=own.host + held, stored=stored)
        return replace(own, device=own.device + held, stored=stored)
