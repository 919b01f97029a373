"""A federation of named clients from a table: each forgotten in turn or in a row, under other server rules."""

from statistics import fmean

import pytest

from benchmark.config import RunConfig
from benchmark.core.errors import UsageError
from benchmark.harness.board import Board
from benchmark.harness.entry import jobs_of
from datamodules.errors import DataError
from leaderboards.files import read_results

HOSPITALS = ["Northgate", "Riverside", "St Brigid", "Westfield"]


@pytest.fixture
def plan(root):
    def opened(suite="federated-client", method=("puf",), data=root / "examples" / "hospitals.csv", **settings):
        values = {name.replace("__", "."): value for name, value in settings.items()}
        return Board(RunConfig(suite, data=data and str(data), method=list(method), seeds=1, set=values))

    return opened


@pytest.fixture
def unplotted(monkeypatch):
    """Each request's own plots take longer than its trainings."""
    monkeypatch.setattr("benchmark.reports.federated.FederatedPages.plots", lambda *_: {})


def models(plan, name):
    return {job.key for job in jobs_of(plan.entries()) if job.inputs.get("model") == name}


def test_each_hospital_is_forgotten_in_turn_from_one_original(cli, command, root, tmp_path, unplotted):
    own = ["--data", root / "examples" / "hospitals.csv", "--model", root / "examples" / "gated_network.py"]
    settings = ["request.targets=each", "server.rule=fedprox", "training.rounds=3", "training.batch_size=200"]
    _, printed, _ = cli("--suite", "federated-client", *own, "--method", "puf", "--seeds", 1, "--set", *settings)
    results = [result for result in read_results(tmp_path / "out" / "results") if result.method == "puf"]
    assert [(result.part.name, result.data.rows["forget"]) for result in results] == list(
        zip(HOSPITALS, (182, 140, 112, 84), strict=True)
    )
    assert len({result.evidence.originals[0].model for result in results}) == 1
    assert len({run.model for result in results for run in result.evidence.retrains}) == 12
    assert (results[0].settings["server"]["mu"], results[0].settings["partition"]["kind"]) == (0.01, "natural")
    assert "mean over each client in turn" in printed
    assert "client St Brigid" in (tmp_path / "out" / "index.html").read_text()
    assert (tmp_path / "out" / "requests" / "client-3-St-Brigid" / "breakdown.md").exists()
    assert "retrain without client St Brigid, seed 0" in command("trace", "St Brigid")[1]
    assert "exactly: retrained without 112" in command("trace", "St Brigid")[1]


def test_the_summary_gives_the_mean_and_the_worst_and_drops_no_failure(root):
    from leaderboards import parts
    from leaderboards.schema import Estimate, Part

    first, second, *others = (r for r in read_results(root / "tests/boards/classifier-tiny") if r.role == "method")

    def of(result, number, **changes):
        part = Part(kind="client", number=number, name="AB"[number - 1], whole="")
        return result.model_copy(update={"part": part, "method": "own", **changes})

    board, by_client = parts.summary([of(first, 1), of(second, 2)])
    scores, row = {"A": first.score.mean, "B": second.score.mean}, dict(zip(board.header, board.rows[0], strict=True))
    hardest = min(scores, key=scores.get)
    assert row["Score [95%]"].startswith(f"{fmean(scores.values()):.2f} [")
    assert (row["Worst"], by_client.rows[0][0]) == (f"{scores[hardest]:.2f} ({hardest})", hardest)
    again = [of(second, number, hyperparameters={"lr": 9}) for number in (1, 2)]
    [series] = parts.series_of([of(first, 1), of(first, 2), *again])
    labels = parts.summary(series)[1].header[3:]
    assert (len(set(labels)), sum(label.startswith("own lr=9") for label in labels)) == (2, 1)
    failed = of(others[0], 2, status="diverged", score=Estimate(reason="it diverged"), seed_scores={})
    board, _ = parts.summary([of(first, 1), failed])
    assert (board.rows[0][2], "No score for any entry: client B: it diverged." in board.notes) == ("diverged", True)


def test_clients_and_classes_go_by_name_even_where_the_names_are_numbers(plan, root, tmp_path):
    assert plan(request__targets="st brigid,Westfield").task.setup.request.requesters == [2, 3]
    assert plan("federated-class", request__targets="readmitted").task.setup.request.classes == [1]
    with pytest.raises(DataError, match="names '1', and the data has 'Northgate', 'Riverside'"):
        plan(request__targets="1")
    text = (root / "examples" / "hospitals.csv").read_text()
    for number, name in enumerate(HOSPITALS, start=1):
        text = text.replace(name, str(number))
    (tmp_path / "numbers.csv").write_text(text)
    assert (
        plan(data=tmp_path / "numbers.csv", request__targets="1").comparisons[0].evaluation.data.rows["forget"] == 182
    )
    # The scale's own partition and target give way to the data's.
    assert plan("federated-task-vector").task.setup.federation.client_names == tuple(HOSPITALS)
    assert plan("classifier", ["ga"], request__kind="class", request__classes="readmitted").task.history.classes == [1]


def test_a_method_that_assumes_fedavg_is_unsupported_under_a_server_optimiser(plan):
    def unsupported(rule):
        rows = plan(method=["federaser", "fedquit", "pga", "tfs"], server__rule=rule).entries()
        return {row.identity.method for row in rows if "assumes" in row.runs[0].model.inputs.get("reason", "")}

    assert (unsupported("fedprox"), unsupported("fedadam")) == (set(), {"federaser", "pga"})
    assert not models(plan(server__rule="fedyogi"), "retrain") & models(plan(), "retrain")
    with pytest.raises(UsageError, match=r"server\.mu needs server\.rule=fedprox"):
        plan(server__mu="0.1")


@pytest.mark.usefixtures("rendered_plots")
def test_requests_in_a_row_get_a_retrain_for_each_stage(cli, tmp_path, unplotted):
    settings = [
        "request.targets=0,2",
        "request.in_a_row=true",
        "server.rule=fedadam",
        "training.rounds=4",
        "sample.train=200",
    ]
    flags = ["--suite", "federated-client", "--method", "puf", "--seeds", 1, "--set", *settings]
    _, printed, _ = cli(*flags, "request.by_stage=true")
    rows = {(r.part.kind, r.part.number): r for r in read_results(tmp_path / "out" / "results") if r.method == "puf"}
    sizes = {part: (row.data.rows["forget"], row.data.rows["retain"]) for part, row in rows.items()}
    later = {("newest", 2): (18, 144), ("earlier", 2): (18, 144), ("all", 2): (36, 144), ("joint", 2): (36, 144)}
    assert sizes == {("newest", 1): (18, 162), **later}
    assert len({row.evidence.runs[0].model for row in rows.values()}) == 3
    assert rows["earlier", 2].evidence.retrains[0].model != rows["newest", 1].evidence.retrains[0].model
    whole = cli(*flags, out="whole")[2]["puf"]
    assert rows["all", 2].metrics["forget/loss"] == whole.metrics["forget/loss"]
    assert rows["earlier", 2].metrics["forget/loss"] == whole.metrics["forget/request-1/loss"]
    assert ("Joint request" in printed, (tmp_path / "out" / "score-by-stage.png").exists()) == (True, True)
