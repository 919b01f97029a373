"""The memory table of `--dry-run`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from benchmark.core.hardware import Hardware
from benchmark.families.language.attacks import fine_tuning
from benchmark.families.language.memory import Footprint, rows_at_a_time
from benchmark.families.language.setup import Setup
from datamodules.language.batches import Example, Need
from leaderboards.tables import Table
from modules.language.adapters import EMPTY_RANK


def memory_table(
    setup: Setup, model: Any, examples: Sequence[Example], needs: Iterable[frozenset[Need]], hardware: Hardware
) -> Table:
    """Estimate each stage's peak on a device. `model` has no weights, and `needs` holds each method's needs."""
    settings, sizes, wanted = setup.settings, Footprint.of(model), frozenset().union(*needs)
    is_quantised = bool(settings.quantize)
    tokens, labels = (
        sum(len(getattr(example, part)) for example in examples) / len(examples) for part in ("ids", "labels")
    )
    step = partial(sizes.training, hardware, is_mixed=settings.precision != "fp32", is_quantised=is_quantised)

    def peak(batch_size: int, lora_rank: int | None, rows_per_item: int = 1, frozen_copies: int = 0) -> float:
        rows = rows_per_item * rows_at_a_time(batch_size, hardware)
        return step(
            lora_rank=lora_rank, tokens=round(rows * tokens), labels=round(rows * labels), frozen_copies=frozen_copies
        )

    held = sizes.held(is_quantised)
    in_inference = held / hardware.processes if hardware.shards and not hardware.fits(round(held)) else held
    unlearning, rows_per_pair = settings.unlearning, 1 + len(wanted & {Need.RETAIN, Need.REFUSALS})
    stages = {
        "Training (original, retrains, refuse)": peak(setup.training.batch_size, setup.training.lora_rank),
        "Unlearning": peak(unlearning.batch_size, unlearning.lora_rank, rows_per_pair, Need.ORIGINAL in wanted),
        "Inference (the parameters alone)": in_inference,
    }
    if settings.attacks:
        rank = (setup.training.lora_rank or 0) + (unlearning.lora_rank or 0) or EMPTY_RANK
        stages["Relearning attack"] = in_inference + peak(fine_tuning.BATCH_SIZE, rank if is_quantised else None)
    notes = [
        f"{sizes.weights / 1e9:.3g} billion parameters, on rows of {tokens:.0f} tokens on average. An estimate: "
        "leave a quarter more, and the libraries' own gigabyte.",
        f"Each process loads the model into {held / 2**30:.1f} GiB of host memory first.",
    ]
    remedy = "Use --strategy fsdp on more --devices, --micro-batch-size, --activation-checkpointing or --quantize."
    notes = hardware.shortfall_notes(max(stages.values()), remedy) + notes
    layout = f"{hardware.processes} processes ({hardware.strategy})" if hardware.processes > 1 else "one process"
    rows = [[stage, f"{size / 2**30:.1f}"] for stage, size in stages.items()]
    return Table(f"Memory per device, on {layout}", ["Stage", "GiB"], rows, notes)
