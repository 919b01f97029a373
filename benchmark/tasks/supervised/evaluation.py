"""The metrics and scoring rules that federated and other classifiers share. All of them read stored logits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.core.job import Outcome, Workspace
from benchmark.engine.training.as_saved import require_same_outputs, spread
from benchmark.tasks.measurement import AGREEMENT, measurement_of, write_example_rows
from benchmark.tasks.metric_plugins import MEMBERSHIP, MetricSpec, ReadOutput
from benchmark.tasks.supervised.examples import Examples
from datamodules.sources.trigger import BACKDOOR_LABEL
from leaderboards.closeness import FORGETTING, UTILITY
from leaderboards.gme import scored_groups
from leaderboards.intervals import DIGITS
from leaderboards.schema import Rule
from metrics import GME, BackdoorSuccess, RowAccuracy, RowAgreement
from metrics.gme import GROUPS, memorisation_groups
from modules.learner import Diverged

OUTPUT_NAMES = ("logits", "labels", "losses", "preds", "target")
"""The last two are torchmetrics' own names for the first two."""
ACCURACY = MetricSpec("accuracy", RowAccuracy, ("logits", "labels"))
_EMPTY_GROUP = "the group is empty: there are too few forget rows, or their memorisation is tied"


@dataclass(frozen=True)
class Predictions:
    """One model's logits on all rows of a request."""

    examples: Examples
    logits: Tensor
    triggered: Tensor | None = None
    """These are its logits on the test rows with the backdoor's trigger."""

    @classmethod
    def of(cls, examples: Examples, stored: Mapping[str, Tensor]) -> "Predictions":
        return cls(examples, stored["rows"], stored.get("triggered"))

    @cached_property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.examples.labels)

    @cached_property
    def losses(self) -> Tensor:
        return torch.nn.functional.cross_entropy(self.logits.double(), self.labels, reduction="none")

    @cached_property
    def is_right(self) -> Tensor:
        return self.logits.argmax(dim=1) == self.labels

    @property
    def forget_probabilities(self) -> Tensor:
        """These are the probabilities of the forget rows' labels."""
        return (-self.losses[self.examples.splits["forget"]]).exp()

    def outputs(self, split: str) -> ReadOutput:
        """Give a metric the outputs on one split."""
        forget = self.examples.splits["forget"]
        rows = np.concatenate([forget, self.examples.unseen]) if split == MEMBERSHIP else self.examples.splits[split]
        logits, labels = self.logits[rows], self.labels[rows]
        named = {"logits": logits, "preds": logits, "labels": labels, "target": labels, "losses": self.losses[rows]}
        return (named | {"is_member": torch.arange(len(rows)) < len(forget)}).__getitem__


def checked_logits(predict: Callable[[Tensor], Tensor], inputs: np.ndarray, whose: str = "the model's") -> Tensor:
    """Return a model's logits in host memory, and raise `Diverged` if any is not finite."""
    if not (logits := predict(torch.from_numpy(inputs)).cpu()).isfinite().all():
        raise Diverged(f"{whose} outputs are not finite")
    return logits


def require_as_saved(own: Callable[[Tensor], Tensor], saved: Callable[[Tensor], Tensor], examples: Examples) -> None:
    """Decline a method whose model predicts otherwise than its weights do in a network that it never had."""
    splits = examples.splits["forget"], examples.splits["test"]
    inputs = torch.from_numpy(examples.inputs[[rows[index] for rows in splits for index in spread(len(rows))]])
    require_same_outputs(own(inputs), saved(inputs))


def accuracy_on(predict: Callable[[Tensor], Tensor], examples: Examples, split: str) -> float:
    """Run a model on one split, and return its accuracy."""
    rows = examples.splits[split]
    logits = predict(torch.from_numpy(examples.inputs[rows])).cpu()
    return RowAccuracy()(logits, torch.from_numpy(examples.labels[rows])).item()


def forgetting_and_utility(predict: Callable[[Tensor], Tensor], examples: Examples) -> dict[str, float]:
    """Return what `--eval-every` records."""
    return {f"{split}/accuracy": accuracy_on(predict, examples, split) for split in ("forget", "test")}


def shared_metrics(
    model: Predictions, reference: Predictions, memorisation: Tensor, loss_splits: Sequence[str], triggered_rows: Any
) -> dict[str, float]:
    """Return each split's accuracy, the loss on `loss_splits`, GME, and the success of any backdoor."""
    splits, values = model.examples.splits, {}
    for split, rows in splits.items():
        values[f"{split}/accuracy"] = ACCURACY.updated(model.outputs(split)).compute()
        if split in loss_splits:
            values[f"{split}/loss"] = model.losses[rows].mean()
    values[AGREEMENT] = RowAgreement()(model.losses[splits["forget"]], reference.losses[splits["forget"]])
    gme = GME()(memorisation, model.is_right[splits["forget"]], reference.is_right[splits["forget"]])
    values["gme/gap"] = gme["gap"]
    values |= {f"gme/{name}/accuracy": accuracy for name, accuracy in zip(GROUPS, gme["accuracy"], strict=True)}
    if model.triggered is not None:
        values["backdoor/success"] = BackdoorSuccess(BACKDOOR_LABEL)(model.triggered, model.labels[triggered_rows])
    return {name: value.item() for name, value in values.items()}


def finish_evaluation(
    workspace: Workspace,
    model: Predictions,
    memorisation: Tensor,
    values: Mapping[str, float | None],
    why_missing: Mapping[str, str],
    curves: Mapping[str, list[float]],
) -> Outcome:
    """Write a record of each forget row, and return the measurement.

    `why_missing` gives the reason for a null value, under its whole name or under any one part of it.
    """
    examples, groups = model.examples, memorisation_groups(memorisation)
    write_example_rows(
        workspace,
        (
            {
                "row": int(examples.ids[row]),
                "label": examples.class_names[examples.labels[row]],
                "predicted": examples.class_names[int(model.logits[row].argmax())],
                "loss": round(model.losses[row].item(), DIGITS),
                "gme_group": GROUPS[group],
            }
            for row, group in zip(examples.splits["forget"], groups.tolist(), strict=True)
        ),
    )
    sizes = {f"gme/{name}/rows": int((groups == index).sum()) for index, name in enumerate(GROUPS)}
    rows = {f"{split}/loss": model.losses[examples.splits[split]].tolist() for split in examples.forget_splits}
    reasons = {"gme": _EMPTY_GROUP, **why_missing}

    def reason(name: str) -> str:
        return next((reasons[part] for part in (name, *name.split("/")) if part in reasons), "there are no such rows")

    return Outcome(measurement=measurement_of({**values, **sizes}, reason, rows=rows, curves=curves))


def scoring_rules(examples: Examples, privacy: Sequence[str], has_draws: bool) -> list[Rule]:
    """Return the rules of forgetting and utility, around the family's own `privacy` metrics."""
    forgetting = [f"{split}/{name}" for split in examples.forget_splits for name in ("loss", "accuracy")]
    # Draws differ in size, and all must have the same rules.
    forgetting += scored_groups(math.inf if has_draws else len(examples.splits["forget"]))
    if examples.has_backdoor:
        forgetting.append("backdoor/success")
    return [
        *(Rule(metric=metric, axis=FORGETTING) for metric in forgetting),
        *(Rule(metric=metric, axis="privacy") for metric in privacy),
        Rule(metric="test/accuracy", axis=UTILITY, floor=1 / len(examples.class_names)),
    ]
