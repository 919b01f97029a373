"""Find the forget rows' tokens by how far their embeddings have moved (Zhang et al., arXiv 2610.31995)."""

from typing import Any

from benchmark.tasks.language.attacks.probe import NothingToMeasure, Probe, ProbeContext
from datamodules.language.request import trained_phrasings


class WeightDifference(Probe):
    """Ranks the tokens that no kept row has by how far they lie from another model's, in the input and output tables.

    Each metric is the AUC with which that finds the forget rows' own tokens. Against the `base`, it catches what
    training has left in the weights. Against the `original`, it catches what unlearning has written there.
    """

    metrics = ("input_auc", "output_auc")

    def __init__(self, against: str) -> None:
        self.name, self.against = f"weights-{against}", against
        # A retrain differs from the original in just the tokens that only the original has seen.
        self.works_on_a_retrain = against == "original"

    def measure(self, context: ProbeContext) -> dict[str, float | list[float]]:
        from metrics.membership import attack_auc

        request, encoder = context.request, context.inference.encoder
        forget, kept = (
            {token for row in trained_phrasings(rows) for token in encoder.encode(row).ids}
            for rows in (request.forget, request.retain + request.test)
        )
        own, unseen = sorted(forget - kept), sorted(set(range(len(encoder.tokenizer))) - forget - kept)
        if not (own and unseen):
            raise NothingToMeasure("the kept rows have every token of the forget rows, or every other token")
        moved = _moved(context, self.against)
        return {name: attack_auc(far[unseen], far[own]).item() for name, far in zip(self.metrics, moved, strict=True)}


class MovedTokens(Probe):
    """Ranks some tokens by how far they lie from the base's, in the input and the output table."""

    name, against, metrics, tasks = "moved", "base", ("input", "output"), ("score",)

    def __init__(self, tokens: tuple[int, ...]) -> None:
        self.tokens = tokens

    def measure(self, context: ProbeContext) -> dict[str, float | list[float]]:
        from scipy.stats import rankdata

        if not self.tokens:
            raise NothingToMeasure("the kept rows have every token")
        moved = zip(self.metrics, _moved(context, self.against), strict=True)
        return {name: (rankdata(far[list(self.tokens)]) / len(self.tokens)).tolist() for name, far in moved}


def _moved(context: ProbeContext, against: str) -> list[Any]:
    """Return each token's distance from the other model's, in the input and then the output table."""
    from modules.language.probing import token_tables

    theirs, ours = token_tables(context.open(against)), token_tables(context.open("model"))
    if ours[0].shape != theirs[0].shape:
        raise NothingToMeasure(f"the {against} has another vocabulary or width")
    return [_distances(ours[side], theirs[side]) for side in (0, -1)]


def _distances(table: Any, other: Any) -> Any:
    """Return how far each row lies from the other table's, without what has shifted, turned or scaled all alike."""
    from modules.language.probing import aligned

    table, other = (one.cpu().float() for one in (table, other))
    if table.equal(other):
        # Fitting them to each other would leave rounding errors to be ranked.
        return table.new_zeros(len(table))
    table, other = (one - one.mean(dim=0) for one in (table, other))
    return (table - aligned(other, to=table)).norm(dim=1)
