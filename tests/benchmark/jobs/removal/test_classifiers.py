import copy
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

import benchmark
from benchmark.core.verdict import NO_TRACE, TRACE
from benchmark.verdicts import labelled
from benchmark.verdicts.verdict import CLASS, LOSS

NETWORK = """from torch import nn


class Net(nn.Sequential):
    def __init__(self, width=96):
        super().__init__(nn.Linear(30, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 4))
"""
# The model numbers them as `sorted` does, and the reader in another order.
CLASSES = np.array(["Zebra", "ant", "bee", "cow"])
TRAINED, ROWS = 600, 1800


def network():
    return nn.Sequential(nn.Linear(30, 96), nn.BatchNorm1d(96), nn.ReLU(), nn.Linear(96, 4))


class Own:
    """A user's folder: a table whose labels are partly noise, and networks that know their rows by heart."""

    def __init__(self, folder):
        rng, self.folder = np.random.default_rng(0), folder
        self.labels = rng.integers(4, size=ROWS)
        self.inputs = (rng.normal(size=(ROWS, 30)) + 1.2 * np.eye(30)[self.labels]).astype(np.float32)
        self.clients = np.array(["North", "South, upper", "East", "West"])[np.arange(ROWS) % 4]
        self.splits = np.where(np.arange(ROWS) < TRAINED, "train", "test")
        (folder / "net.py").write_text(NETWORK)
        self.flags = ["--model", f"{folder / 'net.py'}:Net", "--data", self.data("data")]
        self.model = self.trained(np.arange(TRAINED))
        torch.save(self.model.state_dict(), folder / "model.pt")

    def data(self, name, rows=slice(None), **changes):
        arrays = {"x": self.inputs, "y": CLASSES[self.labels], "client": self.clients, "split": self.splits} | changes
        np.savez(path := self.folder / f"{name}.npz", **{k: own[rows] for k, own in arrays.items() if own is not None})
        return path

    def trained(self, rows):
        torch.manual_seed(len(rows))
        model, inputs, labels = network(), torch.from_numpy(self.inputs[rows]), torch.from_numpy(self.labels[rows])
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        for _ in range(120):
            optimiser.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimiser.step()
        return model.eval()

    def accuracy(self, state, rows):
        (model := network().eval()).load_state_dict(state)
        return (model(torch.from_numpy(self.inputs[rows])).argmax(1).numpy() == self.labels[rows]).mean()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return Own(tmp_path_factory.mktemp("own"))


def outcomes(folder):
    return [own["outcome"] for own in json.loads((folder / "public-record.json").read_text())["verdicts"]]


def test_requests_in_a_row_leave_rows_a_client_and_a_class_gone(own, command, tmp_path, private_cache):
    weights, everyone = own.folder / "model.pt", np.arange(TRAINED)
    requests = [("--forget-rows", "0-99"), ("--forget", "South, upper"), ("--forget-class", "zebra")]
    for count, request in enumerate(requests, start=1):
        out = tmp_path / f"clean{count}"
        status, printed = command("unlearn", *own.flags, "--original", weights, *request, "--out", out)
        assert (status, outcomes(tmp_path / f"clean{count}-audit")) == (0, [NO_TRACE] * count), printed
        weights = out / "weights.pt"
    state, stays = torch.load(weights), own.labels[everyone] != 0
    gone = (everyone < 100) | (everyone % 4 == 1)
    assert own.accuracy(state, everyone[~stays]) < 0.02
    assert own.accuracy(state, everyone[stays & gone]) < 0.75 < 0.85 < own.accuracy(state, everyone[stays & ~gone])
    public = "".join(file.read_text() for file in (tmp_path / "clean3-audit").glob("public-*"))
    assert not any(secret in public for secret in ("South", "Zebra", str(tmp_path)))
    assert not list(private_cache.glob("models/*"))

    # The record finds the rows again by their content, and is the control once the original has gone.
    shuffled = own.data("shuffled", np.random.default_rng(1).permutation(ROWS))
    flags = ["audit", *own.flags[:2], "--data", shuffled, "--unlearned", weights, "--out", tmp_path / "later"]
    assert command(*flags)[1].count("the listed rows of request 1") == 1
    torch.save(own.model.state_dict(), weights)
    status, printed = command(*flags)
    assert (status, printed.count(TRACE) - printed.count(NO_TRACE)) == (1, 3), printed
    status, printed = command(*flags, "--data", own.data("rounded", x=own.inputs.round(3)))
    assert (status, "has none of the rows of this model's last request" in printed) == (2, True), printed


def test_an_audit_passes_a_retrain_and_finds_a_muted_class(own, tmp_path):
    retrain = own.trained(np.flatnonzero(own.labels[:TRAINED] != 2))
    # A trainer's checkpoint has a prefix on each name, and more beside the weights.
    checkpoint = {"epoch": 3, "state_dict": {f"net.{name}": value for name, value in retrain.state_dict().items()}}
    torch.save(checkpoint, tmp_path / "retrain.ckpt")
    muted = own.model.state_dict() | {"3.bias": own.model[3].bias.detach() - 100 * torch.eye(4)[2]}
    save_file(muted, tmp_path / "muted.safetensors")
    models = [tmp_path / "retrain.ckpt", tmp_path / "muted.safetensors"]
    flags = {"model": own.flags[1], "data": own.flags[3], "forget_class": "bee", "out": tmp_path / "out"}
    passed, found = benchmark.audit(own.folder / "model.pt", models, **flags)
    assert passed.finds_no_trace, passed
    assert CLASS in {test.name for test in found.verdicts["class bee"].tests if test.finds_a_trace}


def test_a_module_and_a_holdout_file_serve_in_python_and_the_module_is_left_as_it_was(own, tmp_path):
    before = {name: value.clone() for name, value in own.model.state_dict().items()}
    data, holdout = (own.data(name, own.splits == name, split=None) for name in ("train", "test"))
    removal = benchmark.unlearn(own.model, data=data, holdout=holdout, forget_rows=range(100), out=tmp_path / "out")
    assert removal.is_clean, str(removal)
    assert (
        own.accuracy(before, range(100))
        > 0.95
        > 0.7
        > own.accuracy(torch.load(removal.folder / "weights.pt"), range(100))
    )
    torch.testing.assert_close(own.model.state_dict(), before)
    # The written weights carry their record into the next request, even as a module.
    (written := network()).load_state_dict(torch.load(removal.folder / "weights.pt"))
    flags = {"data": data, "holdout": holdout, "set": {"epochs": 5}, "max_damage": 1, "out": tmp_path / "next"}
    assert len(benchmark.unlearn(written, forget="East", **flags).judgement.verdicts) == 2


class Raw(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().clone(), requires_grad=False)
        self.register_buffer("offset", layer.bias.detach().clone())

    def forward(self, inputs):
        return inputs @ self.weight.T + self.offset


@pytest.mark.parametrize("is_built", [False, True])
def test_no_trained_weight_outlasts_a_whole_renewal(own, tmp_path, is_built):
    """The first layer is frozen and cannot reset itself, and the code that builds the network loads it trained."""
    model = nn.Sequential(Raw(own.model[0]), *copy.deepcopy(own.model[1:]))
    torch.save(model.state_dict(), tmp_path / "model.pt")
    flags = {"data": own.flags[3], "forget_rows": "0-99", "set": {"share": 1, "epochs": 1, "lr": 1e-6}, "max_damage": 1}
    flags |= {"original": tmp_path / "model.pt"} if is_built else {}
    removal = benchmark.unlearn((lambda: copy.deepcopy(model)) if is_built else model, out=tmp_path / "out", **flags)
    after = torch.load(removal.folder / "weights.pt")
    for name in ("0.weight", "3.weight"):
        assert abs(np.corrcoef(after[name].flatten(), model.state_dict()[name].flatten())[0, 1]) < 0.2
    assert "not changed or tested. Make them again if they come from the data: '0.offset'" in str(removal)


def test_a_rows_copies_go_with_it(own, command, tmp_path):
    data = own.data("copied", [*range(ROWS), 7])
    flags = ["--original", own.folder / "model.pt", "--forget-rows", "7", "--out", tmp_path / "out", "--dry-run"]
    assert f"7, {ROWS}" in command("unlearn", *own.flags, "--data", data, *flags)[1]


def test_safetensors_stay_safetensors_and_too_much_damage_writes_nothing(own, command, tmp_path):
    save_file(own.model.state_dict(), weights := tmp_path / "model.safetensors")
    flags = ["unlearn", *own.flags, "--original", weights, "--forget-rows", "0-99", "--method", "ga", "--set"]
    status, printed = command(*flags, "lr=1e-6", "--out", tmp_path / "weak")
    assert (status, outcomes(tmp_path / "weak-audit")) == (1, [TRACE]), printed
    assert own.accuracy(load_file(tmp_path / "weak" / "weights.safetensors"), range(100)) > 0.9
    status, printed = command(*flags, "lr=0.1", "--out", tmp_path / "strong")
    assert (status, "No model was written" in printed, (tmp_path / "strong").exists()) == (1, True, False), printed


def test_bad_input_is_refused_with_its_fix(own, command, tmp_path):
    torch.save(own.model, tmp_path / "whole.pt")
    torch.save(nn.Linear(3, 3).state_dict(), tmp_path / "other.pt")
    torch.save(network().state_dict(), tmp_path / "untrained.pt")
    rows = ["--forget-rows", "3"]
    for flags, message in (
        ([], "Say what the classifier is to forget"),
        (["--forget-rows", "700"], "Row 700 is no training row"),
        (["--forget-class", "cat"], "--forget-class names 'cat'"),
        (["--forget", "Leeds"], "--forget names 'Leeds'"),
        (["--forget-class", "ant", "bee", "cow"], "fewer than two classes"),
        ([*rows, "--original", tmp_path / "whole.pt"], "torch.save(model.state_dict()"),
        ([*rows, "--original", tmp_path / "none.pt"], "Cannot read"),
        ([*rows, "--original", tmp_path / "other.pt"], "the network that it was trained in"),
        ([*rows, "--original", tmp_path / "untrained.pt"], "little better than chance"),
        ([*rows, "--data", own.data("unsplit", split=None)], "Give --holdout your test data"),
        ([*rows, "--holdout", own.data("narrow", x=own.inputs[:, :5])], "other columns or shapes"),
        ([*rows, "--method", "sisa"], "trained in its own way"),
        ([*rows, "--keep", "x"], "--keep has no meaning"),
    ):
        original = ["--original", own.folder / "model.pt"]
        status, printed = command("unlearn", *own.flags, *original, *flags, "--out", tmp_path / "out")
        assert (status, message in " ".join(printed.split()), (tmp_path / "out").exists()) == (2, True, False), printed


def test_the_loss_of_rows_that_are_like_the_strangers_deviates_as_a_standard_normal():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        labels = rng.integers(3, size=600)
        reference = rng.normal(size=(600, 3)) + np.eye(3)[labels]
        now, later = (2 * reference + rng.normal(size=(600, 3)) for _ in range(2))
        part = labelled.Part(np.arange(50), np.arange(50, 600), None, np.arange(0))
        found.append(labelled.tests(part, labels, reference, now, later)[LOSS])
    assert abs(np.mean(found)) < 0.2
    assert 0.8 < np.std(found) < 1.1


@pytest.mark.slow
def test_validate_counts_a_classifiers_verdicts(command, tmp_path):
    status, printed = command("validate", "--verdicts", "--suite", "classifier", "--seeds", "1", "--out", tmp_path)
    rates = {own["models"]: own for own in json.loads((tmp_path / "verdicts-classifier-tiny.json").read_text())}
    assert (status, rates["originals"]["trace"], rates["planted cheats"]["no_trace"]) == (0, 1, 0), printed
    assert rates["true retrains"]["no_trace"] == 3
