"""Estimate the memory and the disk of a federation's language jobs."""

from dataclasses import dataclass, replace

from benchmark.core.estimate import FLOAT, Demand, Estimator
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job
from benchmark.families.language.memory import LanguageEstimator

# The initial weights and the server's, a client's with its gradient, and the two moments of the server's rule.
_VECTORS_OF_A_ROUND = 6


@dataclass(frozen=True)
class FederatedLanguageEstimator(Estimator):
    """Adds the vectors of weights that a round holds to the estimate of one client's training."""

    language: LanguageEstimator
    clients: int

    def demand(self, job: Job, hardware: Hardware) -> Demand:
        language = replace(self.language, unlearning_rank=self.language.training_rank)
        if job.kind == "evaluations" or job.inputs.keys() & {"control", "is_pretraining"}:
            return language.demand(job, hardware)
        is_method = "method" in job.inputs
        own = language.demand(job if is_method else replace(job, inputs={"training": None}), hardware)
        vector = FLOAT * language.shape.trained(language.training_rank)
        recorders = (job.parents["original"] if is_method else job).inputs.get("recorders", [])
        histories = [int(name.split("-")[1]) for name in recorders if name.startswith("history-") and not is_method]
        rounds = sum(job.inputs["training"]["rounds"] // interval + 1 for interval in histories)
        # A method may hold a second set of updates, and a language method has a model beside the server's.
        held = vector * (_VECTORS_OF_A_ROUND + self.clients * (1 + is_method + len(recorders)))
        held += FLOAT * language.shape.weights * is_method
        stored = own.stored + vector * (2 if is_method else 1 + self.clients * (len(recorders) + rounds))
        if hardware.accelerator == "cpu":
            return replace(own, host=own.host + held, stored=stored)
        return replace(own, device=own.device + held, stored=stored)

    def resident(self) -> float:
        return self.language.resident()

    def downloads(self) -> float:
        return self.language.downloads()

    def notes(self) -> list[str]:
        return self.language.notes()
