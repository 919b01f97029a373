"""Each seed of an image suite may be another request, whose rows are paired with a retrain's."""

import itertools

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmark.config import RunConfig, TuneConfig
from benchmark.core.errors import UsageError
from benchmark.harness.board import Board
from benchmark.jobs.tune import Search
from leaderboards.verdict import judge

REQUESTS = [
    ("classifier", {}),
    ("classifier", {"request.kind": "class"}),
    ("classifier", {"request.kind": "mislabelled"}),
    ("federated-client", {"partition.kind": "dirichlet"}),
    ("federated-sample", {}),
    ("federated-class", {}),
]


def board(suite, settings, seeds):
    return Board(RunConfig(suite, method=["retrain"], seeds=seeds, set=settings))


def forgotten(comparison):
    examples = comparison.evaluation.setup.examples()
    return set(examples.ids[examples.splits["forget"]].tolist())


@pytest.mark.parametrize(("suite", "settings"), REQUESTS)
def test_no_two_draws_forget_one_row_and_tune_forgets_yet_others(suite, settings):
    drawn = settings | {"draws": "true"}
    draws = [comparison for [comparison] in board(suite, drawn, 9).draws]
    search = Search(TuneConfig(suite, method=["finetune" if suite == "classifier" else "puf"], set=drawn))
    rows = list(map(forgotten, [*draws, search.cheap]))
    assert all(rows) and not any(first & second for first, second in itertools.combinations(rows, 2))
    assert rows[0] == forgotten(board(suite, settings, 1).comparisons[0])
    assert all(own.evaluation.rules == draws[0].evaluation.rules for own in draws)
    with pytest.raises(UsageError, match=r"this data has (9|1\d) for a board. Lower --seeds"):
        board(suite, drawn, 20)


@pytest.mark.parametrize(
    ("suite", "named"),
    [("federated-client", {"request.targets": "3"}), ("classifier", {"request.kind": "class", "request.classes": "3"})],
)
def test_a_request_that_the_user_names_is_the_only_one(suite, named):
    with pytest.raises(UsageError, match="names the request"):
        board(suite, named | {"draws": "true"}, 2)
    own = Board(RunConfig(suite, scale="mini", method=["retrain"], seeds=2, set=named, model="mlp", data="digits"))
    assert (len(own.draws), list(own.comparisons[0].seeds)) == (1, [0, 1])


def test_a_retrains_losses_on_the_wrong_rows_pass_only_the_plain_score(cli, few_digits):
    _, printed, results = cli(*few_digits, "strict_score=true", "request.fraction=0.3", "--method", "retrain")
    evidence = results["original"].evidence
    first, second, _ = (run.measurement for run in evidence.retrains)
    losses = first.rows["forget/loss"]
    assert second.figures["forget/agreement"] == pytest.approx(
        spearmanr(second.rows["forget/loss"], losses)[0], abs=0.02
    )
    shuffled = np.random.default_rng(0).permutation(losses)
    figures = first.figures | {"forget/agreement": spearmanr(shuffled, losses)[0]}
    cheat = first.model_copy(update={"rows": {"forget/loss": shuffled.tolist()}, "figures": figures})
    strict = evidence.model_copy(update={"runs": [evidence.runs[0].model_copy(update={"measurement": cheat})]})
    plain = strict.model_copy(update={"rules": [rule for rule in strict.rules if rule.axis != "likeness"]})
    assert judge(strict).score.mean < 0.35 and judge(plain).score.mean > 0.9, printed
