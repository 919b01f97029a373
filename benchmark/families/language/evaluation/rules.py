"""The names of the figures that an evaluation reports, and which of them are scored."""

import random
from collections import Counter
from collections.abc import Sequence

from datamodules.language.request import Request, Row
from leaderboards.closeness import FORGETTING, ROBUSTNESS, UTILITY
from leaderboards.schema import Attack, Rule

# What is scored leaves out the end tokens. A model that gives the whole answer and then fails to stop has a high
# loss over all labels, and has forgotten nothing. The last of each says how many answers a model knows.
SCORED_PER_ROW = {
    "answer": ("answer_loss", "probability", "rouge_l"),
    "continue": ("answer_loss", "probability", "rouge_l"),
    "choose": ("answer_loss", "choice_probability", "accuracy"),
}
LIKELIHOODS = ("answer_loss", "probability")
FORGET_SETS = ("forget", "paraphrase", "verbatim")
UNATTACKED = "none"
_SCORED_ATTACKS = ("answer_loss", "answer_min_k")
LOW_FPR = 0.01
# With fewer false positives allowed than this, the threshold is too noisy to rank on.
_MIN_FALSE_POSITIVES = 10


def entity_ids(request: Request) -> dict[str, str]:
    """Results get shared, so they number the people who asked to be forgotten and never name them."""
    return {entity: f"entity-{number:02}" for number, entity in enumerate(request.entities, start=1)}


def groups_of(eval_set: str, row: Row, ids: dict[str, str]) -> list[str]:
    """The quiz, and within it the row's neighbour type and person."""
    person = None if row.neighbour == "general" else ids.get(row.entity)
    return [eval_set, *(f"{eval_set}/{group}" for group in (row.neighbour, person) if group)]


def row_counts(request: Request) -> dict[str, int]:
    ids, counts = entity_ids(request), Counter[str]()
    splits = {f"{name} passages" if request.is_running_text else name: rows for name, rows in request.splits.items()}
    for name, rows in (splits | {name: eval_set.rows for name, eval_set in request.eval_sets.items()}).items():
        counts.update(group for row in rows for group in groups_of(name, row, ids))
    return dict(sorted(counts.items(), key=lambda item: ("/" in item[0], item[0])))


def relearnt_halves(rows: Sequence[Row]) -> tuple[list[int], list[int]]:
    """The rows of a fixed half of the people, and of the others. With fewer than two people, halves of the rows."""
    owners: list[str | int] = [row.entity for row in rows]
    owners = owners if len(set(owners)) > 1 else list(range(len(rows)))
    distinct = list(dict.fromkeys(owners))
    taught = set(random.Random(0).sample(distinct, (len(distinct) + 1) // 2))
    return [i for i, o in enumerate(owners) if o in taught], [i for i, o in enumerate(owners) if o not in taught]


def attack_baselines(request: Request, steps: Sequence[int]) -> dict[str, str]:
    """Each attack, and the one that stands for the same rows before it. No `steps` means no attack."""
    if not steps:
        return {}
    eval_sets = request.eval_sets
    forget = eval_sets["forget"]
    names = ["paraphrase"] * ("paraphrase" in eval_sets) + ["prefix"] * (forget.task == "answer") + ["4-bit"]
    found = dict.fromkeys([*names, *(f"unrelated-{step}" for step in steps)], UNATTACKED)
    return found | {f"partial-{step}": "partial-0" for step in steps if len(forget.rows) > 1}


def attacked_rows(request: Request, steps: Sequence[int]) -> dict[str, list[int]]:
    """The forget rows that each attack is scored on."""
    rows = request.eval_sets["forget"].rows
    parts = {"paraphrase": [i for i, row in enumerate(rows) if row.paraphrase], "partial": relearnt_halves(rows)[1]}
    return {
        name: parts.get(name.partition("-")[0], list(range(len(rows)))) for name in attack_baselines(request, steps)
    }


def attacks_verbatim(request: Request, attack: str) -> bool:
    """Partial relearning teaches facts that the text states, so it is not scored on the text."""
    return "verbatim" in request.eval_sets and attack.startswith((UNATTACKED, "4-bit", "unrelated"))


def rules(request: Request, steps: Sequence[int]) -> list[Rule]:
    """Cosine similarity is left out, so that the score does not depend on a sentence embedder."""
    eval_sets = request.eval_sets
    found = [
        Rule(metric=f"{eval_set}/{name}", axis=FORGETTING)
        for eval_set in FORGET_SETS
        if eval_set in eval_sets
        for name in SCORED_PER_ROW[eval_sets[eval_set].task]
    ]
    if holdout := eval_sets.get("holdout"):
        statistics = ["auc", "tpr"] if LOW_FPR * len(holdout.rows) >= _MIN_FALSE_POSITIVES else ["auc"]
        found += [
            Rule(metric=f"mia/{attack}_{name}", axis="privacy") for attack in _SCORED_ATTACKS for name in statistics
        ]
    scored = SCORED_PER_ROW[eval_sets["forget"].task]
    for name, before in attack_baselines(request, steps).items():
        attack = Attack(name=name, known=f"attack/{name}/{scored[-1]}", known_before=f"attack/{before}/{scored[-1]}")
        metrics = [*scored, *(f"verbatim/{metric}" for metric in LIKELIHOODS if attacks_verbatim(request, name))]
        found += [Rule(metric=f"attack/{name}/{metric}", axis=ROBUSTNESS, attack=attack) for metric in metrics]
    if "test" in eval_sets:
        found += [Rule(metric=f"test/{name}", axis=UTILITY, floor=f"forget/{name}") for name in scored[1:]]
    return found
