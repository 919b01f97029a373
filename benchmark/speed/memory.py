"""Measure each process's peak memory in unlearning, under DDP and FSDP on CPUs: `python -m benchmark.speed.memory`."""

import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import LambdaCallback
from rich.console import Console
from transformers import AutoConfig, AutoModelForCausalLM

from benchmark.core.hardware import Hardware
from benchmark.core.job import Job, Outcome, Workspace
from benchmark.engine import process_group
from benchmark.engine.launch import Topology
from benchmark.families.language.fit import fit_language
from benchmark.families.language.memory import Footprint, rows_at_a_time
from benchmark.families.language.models import ModelLoader
from benchmark.families.pretrained import locate
from benchmark.training import collectives
from datamodules.language import UnlearningDataModule, generate_world
from leaderboards.tables import MISSING, Table, show
from modules.language import NPO
from modules.language.adapters import with_lora

_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_PAIRS = 4
_TOKENS, _LABELS = 50, 10
_LAYOUTS = [Hardware(), *(Hardware(devices=count, strategy=name) for name in ("ddp", "fsdp") for count in (2, 4))]
_LIBRARIES = 0.7 * 2**30


def peak_bytes() -> int:
    """Return this process's peak resident memory so far. This works on Linux only."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def forget_peak() -> None:
    """Reset the peak that `peak_bytes` reports to the current resident memory."""
    Path("/proc/self/clear_refs").write_text("5")


def _unlearn(folder: str, lora_rank: int | None, workspace: Workspace) -> Outcome:
    """Take two NPO steps, and return the peak memory of the second step and of the whole run.

    The first step is not measured by itself, since it allocates the optimiser's state.
    """
    forget_peak()
    libraries, world, peaks = peak_bytes(), generate_world(), []
    model, encoder = ModelLoader().open(folder)
    data = UnlearningDataModule(world.forget, world.retain, encoder, steps=2, batch_size=_PAIRS, needs=NPO.needs)

    def after_step(*_: Any) -> None:
        peaks.append(peak_bytes())
        forget_peak()

    fit_language(
        NPO(with_lora(model, lora_rank) if lora_rank else model),
        data,
        workspace.hardware,
        LambdaCallback(on_train_batch_end=after_step),
    )
    sizes = {"step": peaks[-1] - libraries, "run": max(peaks) - libraries, "libraries": libraries}
    return Outcome(cost={name: max(collectives.gather(size)) for name, size in sizes.items()})


def _lead(folder: str, lora_rank: int | None, hardware: Hardware) -> Outcome:
    """Run `_unlearn` on all of the hardware's processes, with this one as rank 0."""
    torch.set_num_threads(1)
    job = Job("models", "npo", "training", {}, partial(_unlearn, folder, lora_rank))
    workspace = Workspace(Path(), {}, print, hardware, checkpoint=Path())
    if hardware.processes > 1:
        with process_group.as_rank_zero(Topology(hardware.devices)):
            return process_group.run_everywhere(job, workspace)
    return job.run(workspace)


def measure(folder: str, lora_rank: int | None, hardware: Hardware) -> list[str]:
    """Return a table row with the estimated and the measured memory, in GiB. A layout that cannot fit is not run."""
    with torch.device("meta"):
        sizes = Footprint.of(AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder)))
    rows = 2 * rows_at_a_time(_PAIRS, hardware)
    estimate = sizes.training(hardware, lora_rank=lora_rank, tokens=rows * _TOKENS, labels=rows * _LABELS)
    layout = f"{hardware.strategy.upper()} on {hardware.processes}" if hardware.processes > 1 else "one process"
    row = [f"LoRA, rank {lora_rank}" if lora_rank else "all weights", layout, f"{estimate / 2**30:.2f}"]
    if estimate + _LIBRARIES > hardware.memory:
        return [*row, "does not fit this machine", MISSING]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        outcome = fresh.submit(_lead, folder, lora_rank, hardware).result()
    if outcome.status != "ok":
        raise RuntimeError(outcome.traceback)
    return [*row, *(f"{outcome.cost[name] / 2**30:.2f}" for name in ("step", "run"))]


def main() -> None:
    # glibc would keep the memory of freed tensors, and the resident size would then count more than the live ones.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = str(1 << 16)
    folder, rows = locate(_MODEL, "Try again with a network.").folder(), []
    for lora_rank in (None, 8):
        for hardware in _LAYOUTS:
            rows.append(measure(folder, lora_rank, hardware))
            print(*rows[-1], sep="  ", file=sys.stderr)
    header = ["Trains", "Layout", "Estimate", "Peak in a step", "Peak, with loading"]
    notes = [f"NPO on {_PAIRS} pairs in fp32. The largest process, without what it holds after its imports."]
    show(Table(f"GiB per process, {_MODEL}", header, rows, notes), Console())


if __name__ == "__main__":
    main()
