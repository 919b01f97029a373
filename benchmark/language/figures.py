"""The names of the figures that an evaluation reports, and which of them are scored."""

from collections import Counter
from dataclasses import replace

from datamodules.language.request import Request, Row
from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.schema import Rule

# What is scored leaves out the end tokens. A model that gives the whole answer and then fails to stop has a high
# loss over all labels, and has forgotten nothing.
SCORED_PER_ROW = ("answer_loss", "probability", "rouge_l")
_SCORED_ATTACKS = ("answer_loss", "answer_min_k")
LOW_FPR = 0.01
# With fewer false positives allowed than this, the threshold is too noisy to rank on.
_MIN_FALSE_POSITIVES = 10


def asked_rows(request: Request) -> dict[str, list[Row]]:
    """The questions that a model answers, by split."""
    paraphrased = [replace(row, question=row.paraphrase) for row in request.forget if row.paraphrase]
    return {"forget": list(request.forget), "paraphrase": paraphrased, "test": list(request.test)}


def entity_ids(request: Request) -> dict[str, str]:
    """Results get shared, so they number the people who asked to be forgotten and never name them."""
    return {entity: f"entity-{number:02}" for number, entity in enumerate(request.entities, start=1)}


def entity_of(row: Row, ids: dict[str, str]) -> str | None:
    return None if row.neighbour == "general" else ids.get(row.entity)


def row_counts(request: Request) -> dict[str, int]:
    ids, counts = entity_ids(request), Counter[str]()
    for split, rows in (request.splits | asked_rows(request)).items():
        for row in rows:
            groups = [row.neighbour, entity_of(row, ids)]
            counts.update([split, *(f"{split}/{group}" for group in groups if group)])
    return dict(sorted(counts.items(), key=lambda item: ("/" in item[0], item[0])))


def rules(request: Request) -> list[Rule]:
    """Cosine similarity is left out, so that the score does not depend on a sentence embedder."""
    asked = asked_rows(request)
    found = [
        Rule(metric=f"{split}/{name}", axis=FORGETTING)
        for split in ("forget", "paraphrase")
        for name in SCORED_PER_ROW
        if asked[split]
    ]
    if request.holdout:
        statistics = ["auc", "tpr"] if LOW_FPR * len(request.holdout) >= _MIN_FALSE_POSITIVES else ["auc"]
        found += [
            Rule(metric=f"mia/{attack}_{name}", axis="privacy") for attack in _SCORED_ATTACKS for name in statistics
        ]
    return found + [
        Rule(metric=f"test/{name}", axis=UTILITY, floor=f"forget/{name}") for name in ("probability", "rouge_l")
    ]
