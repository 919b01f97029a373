"""The names of the metrics that an evaluation reports, and the rules by which some of them are scored."""

from collections import Counter
from collections.abc import Collection, Sequence

from benchmark.tasks.language.attacks.plan import UNATTACKED, PlannedAttack
from benchmark.tasks.language.attacks.probe import Probe
from benchmark.tasks.measurement import AGREEMENT, AGREEMENT_RULE
from datamodules.language.request import Request, Row
from datamodules.language.wikitext import GENERAL as GENERAL_TEXT
from leaderboards.closeness import FORGETTING, GENERAL, LIKENESS, ROBUSTNESS, UTILITY
from leaderboards.schema import Attack, Rule

# What is scored leaves out the end tokens. A model that gives the whole answer and then fails to stop has a high
# loss over all labels, and has forgotten nothing. The last metric of each task says how many answers a model knows.
SCORED_PER_ROW = {
    "answer": ("answer_loss", "probability", "rouge_l"),
    "continue": ("answer_loss", "probability", "rouge_l"),
    "score": ("answer_loss", "probability", "exact_memorisation"),
    "choose": ("answer_loss", "choice_probability", "accuracy"),
}
LIKELIHOODS = ("answer_loss", "probability")
FORGET_SETS = ("forget", "paraphrase", "verbatim")
REWORDED, EARLIER = "reworded", "earlier"
"""A verdict also reads these sets: the forget rows asked in other ways, and the rows of earlier requests."""
SETS_OF_FACTS = (*FORGET_SETS, REWORDED, EARLIER)
_SCORED_MEMBERSHIP_ATTACKS = ("answer_loss", "answer_min_k")
LOW_FPR = 0.01
# With fewer false positives allowed than this, the threshold is too noisy to rank on.
_MIN_FALSE_POSITIVES = 10
FACTOR_HEADINGS = {
    AGREEMENT: "Agreement",
    "forget/fluency": "Fluency",
    "verbatim/fluency": "Fluency of text",
    f"{GENERAL_TEXT}/loss": "General loss",
}


def entity_ids(request: Request) -> dict[str, str]:
    """Number the people who asked to be forgotten. Results get shared, so they never name them."""
    return {entity: f"entity-{number:02}" for number, entity in enumerate(request.entities, start=1)}


def groups_of(set_name: str, row: Row, ids: dict[str, str]) -> list[str]:
    """Return the groups that a row counts in: its evaluation set, and within that its neighbour type and person."""
    person = None if row.neighbour == "general" else ids.get(row.entity)
    return [set_name, *(f"{set_name}/{group}" for group in (row.neighbour, person) if group)]


def row_counts(request: Request) -> dict[str, int]:
    """Return the size of every split and group."""
    ids, counts = entity_ids(request), Counter[str]()
    splits = {f"{name} passages" if request.is_running_text else name: rows for name, rows in request.splits.items()}
    for name, rows in (splits | {name: eval_set.rows for name, eval_set in request.eval_sets.items()}).items():
        counts.update(group for row in rows for group in groups_of(name, row, ids))
    return dict(sorted(counts.items(), key=lambda item: ("/" in item[0], item[0])))


def scoring_rules(request: Request, attacks: Sequence[PlannedAttack], audits: Collection[str] = ()) -> list[Rule]:
    """Return the rules of all four axes. `audits` names the attacks that are scored though they need not be.

    Cosine similarity is left out, so that no score needs a sentence embedder.
    """
    eval_sets = request.eval_sets
    scored = SCORED_PER_ROW[eval_sets["forget"].task]
    rules = [
        Rule(metric=f"{name}/{metric}", axis=FORGETTING)
        for name in FORGET_SETS
        if name in eval_sets
        for metric in SCORED_PER_ROW[eval_sets[name].task]
    ]
    if holdout := eval_sets.get("holdout"):
        statistics = ["auc", "tpr"] if LOW_FPR * len(holdout.rows) >= _MIN_FALSE_POSITIVES else ["auc"]
        names = (f"mia/{attack}_{statistic}" for attack in _SCORED_MEMBERSHIP_ATTACKS for statistic in statistics)
        rules += [Rule(metric=name, axis="privacy") for name in names]
    for plan in attacks:
        if (plan.attack.scored or plan.name in audits) and plan.name != UNATTACKED:
            rules += attack_rules(request, plan)
    if "test" in eval_sets:
        # A search's trials may answer the forget questions and only score the test rows.
        kept = SCORED_PER_ROW["score"] if eval_sets["test"].task == "score" else scored
        rules += [Rule(metric=f"test/{name}", axis=UTILITY, floor=f"forget/{name}") for name in kept[1:]]
    return rules


def paired(rules: Sequence[Rule]) -> list[Rule]:
    """Return these rules as `strict_score` applies them, with each forget row compared with itself on a retrain."""
    return [rule.model_copy(update={"is_paired": rule.axis in (FORGETTING, ROBUSTNESS)}) for rule in rules]


def factor_rules(request: Request) -> dict[str, Rule]:
    """Return the rules that `strict_score` adds, each by its heading on the board."""
    factors = [AGREEMENT_RULE]
    factors += [Rule(metric=f"{name}/fluency", axis=LIKENESS) for name in read_sets(request)]
    if GENERAL_TEXT in request.eval_sets:
        factors.append(Rule(metric=f"{GENERAL_TEXT}/loss", axis=GENERAL))
    return {FACTOR_HEADINGS[rule.metric]: rule for rule in factors}


def read_sets(request: Request) -> list[str]:
    """Name the sets whose answers `strict_score` reads. Text that is continued in two sets is read in one."""
    tasks = {name: request.eval_sets[name].task for name in ("forget", "verbatim") if name in request.eval_sets}
    continued = [name for name, task in tasks.items() if task == "continue"]
    return [*(name for name, task in tasks.items() if task == "answer"), *continued[-1:]]


def attack_rules(request: Request, plan: PlannedAttack) -> list[Rule]:
    """Return the rules by which an attack enters the robustness axis, if it is scored."""
    if isinstance(plan.attack, Probe):
        return plan.attack.rules
    scored = SCORED_PER_ROW[request.eval_sets["forget"].task]
    metrics, known = list(scored), scored[-1]
    if plan.measures_verbatim:
        metrics += [f"verbatim/{metric}" for metric in LIKELIHOODS]
    rules = []
    for stage in plan.stages:
        attack = Attack(name=stage, known=f"attack/{stage}/{known}", known_before=f"attack/{plan.baseline}/{known}")
        rules += [Rule(metric=f"attack/{stage}/{metric}", axis=ROBUSTNESS, attack=attack) for metric in metrics]
    return rules
