"""Choose the checks for this machine, run them, and print each line as soon as it is known."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmark.doctor import machine
from benchmark.doctor.findings import Fault, Finding
from benchmark.doctor.isolation import Subprocess
from modules.registry import FAMILIES

Show = Callable[[Finding], None]

_PACKING = "benchmark.doctor.scoring:check_packing"
_FAMILY = "benchmark.doctor.jobs:check_family"
_QLORA = "benchmark.doctor.jobs:check_qlora"
_STRATEGY = "benchmark.doctor.jobs:check_strategy"


@dataclass(frozen=True)
class Check:
    """A call that returns what it has measured, or raises."""

    subject: str
    function: str
    """This is `module:function`. Only the process that runs it imports it, and with it torch."""
    arguments: tuple[Any, ...]


def diagnose() -> bool:
    """Print the report, and say whether nothing failed."""
    findings: list[Finding] = []

    def show(finding: Finding) -> None:
        findings.append(finding)
        print(f"{finding}\n", end="", flush=True)

    for finding in (*machine.software(), *machine.host()):
        show(finding)
    with TemporaryDirectory(prefix="unlearnbench-doctor-") as folder:
        scratch = Path(folder)
        if (gpus := _describe_gpus(scratch, show)) is not None:
            for finding in left_out(gpus):
                show(finding)
            for stage in stages(gpus):
                _run_side_by_side(stage, scratch, show)
    failures = [finding for finding in findings if finding.status == "FAILED"]
    for failure in failures:
        if failure.details:
            print(f"\n--- {failure.subject}\n{failure.details.strip()}")
    passed = sum(finding.status == "ok" for finding in findings)
    failed = f"{len(failures)} failed: {'; '.join(failure.subject for failure in failures)}"
    print(f"\n{passed} checks passed, and {failed if failures else 'none failed'}.")
    return not failures


def stages(gpus: int) -> list[list[list[Check]]]:
    """Return the checks in stages. A stage has a list of checks for each process that runs in it."""
    each_device = [_on_one("cpu") + _on_several("cpu", 2), *(_on_one(f"cuda:{index}") for index in range(gpus))]
    return [each_device, [_on_several("cuda", gpus)]] if gpus > 1 else [each_device]


def left_out(gpus: int) -> Iterable[Finding]:
    """Yield a note for each kind of check that cannot run here."""
    if missing := _missing_for_qlora():
        yield Finding("QLoRA", f"not checked, since it needs {' and '.join(missing)}", "note")
    if gpus == 1:
        yield Finding("DDP and FSDP", "checked on the CPU only, since there is one GPU", "note")


def _on_one(device: str) -> list[Check]:
    checks = [
        Check(f"{device}, packed and plain scoring in {precision}", _PACKING, (device, precision))
        for precision in ("fp32", "bf16-mixed")
    ]
    checks += [Check(f"{device}, a {family} run", _FAMILY, (device, family)) for family in FAMILIES]
    if device != "cpu":
        arguments = device, "language", "bf16-mixed"
        checks.append(Check(f"{device}, a language run in bf16-mixed", _FAMILY, arguments))
    if not _missing_for_qlora():
        checks.append(Check(f"{device}, QLoRA", _QLORA, (device,)))
    return checks


def _on_several(accelerator: str, processes: int) -> list[Check]:
    return [
        Check(f"{accelerator}, {name.upper()} on {processes} processes", _STRATEGY, (accelerator, name, processes))
        for name in ("ddp", "fsdp")
    ]


def _missing_for_qlora() -> list[str]:
    return [library for library in ("peft", "bitsandbytes") if not machine.is_installed(library)]


def _describe_gpus(scratch: Path, show: Show) -> int | None:
    """Return the number of GPUs, or None if torch does not work. The process that asks then gives them up again."""
    process = Subprocess(scratch)
    try:
        count, findings = process.call("benchmark.doctor.machine:gpus")
    except Fault as fault:
        count, findings = None, [Finding("starting torch", str(fault), "FAILED", fault.details)]
    finally:
        process.stop()
    for finding in findings:
        show(finding)
    return count


def _run_side_by_side(stage: Sequence[list[Check]], scratch: Path, show: Show) -> None:
    def run(process: Subprocess, checks: list[Check]) -> None:
        for check in checks:
            try:
                finding = Finding(check.subject, process.call(check.function, *check.arguments), "ok")
            except Fault as fault:
                finding = Finding(check.subject, str(fault), "FAILED", fault.details)
            if is_over:
                return
            show(finding)

    processes, is_over = [Subprocess(scratch) for _ in stage], False
    with ThreadPoolExecutor(len(stage)) as threads:
        try:
            list(threads.map(run, processes, stage))
        finally:
            # After Ctrl-C, the threads are still waiting for their processes.
            is_over = True
            for process in processes:
                process.stop()
