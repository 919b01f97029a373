"""Say before any training whether a run fits this machine's memory and disk, and refuse one that does not."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from rich.console import Console

from benchmark.core.errors import UsageError
from benchmark.core.estimate import GIB
from benchmark.engine.cache.store import Cache
from benchmark.harness.duration import duration_note
from benchmark.harness.flags_that_fit import Leeway, advice
from benchmark.harness.workload import Room, Workload
from leaderboards.tables import MISSING, Table, show


@dataclass(frozen=True)
class Forecast:
    """What a run's pending jobs need, beside what is free."""

    workload: Workload
    room: Room
    leeway: Leeway

    @classmethod
    def of(cls, workload: Workload, leeway: Leeway) -> "Forecast":
        """Unless the user has chosen the number of workers, it is lowered to as many as fit."""
        room = Room.find(workload.hardware, workload.estimator, is_elsewhere=bool(leeway.config.slurm))
        while not leeway.config.jobs and workload.workers > 1 and workload.shortfall(room):
            workload = replace(workload, workers=workload.workers - 1)
        return cls(workload, room, leeway)

    def require_room(self, console: Console) -> None:
        """Refuse a run that does not fit, after showing the table."""
        if lines := self._objections():
            show(self._table(), console)
            raise UsageError("\n".join([*lines, "An estimate can be wrong: add --ignore-estimate to run regardless."]))

    def table(self) -> Table:
        """Return each stage's needs and what is free, with the flags that would make the run fit if it does not."""
        table = self._table()
        time = duration_note(self.workload, is_elsewhere=bool(self.leeway.config.slurm))
        return replace(table, notes=[*table.notes, *filter(None, [time]), *(self._objections() or ["The run fits."])])

    def _objections(self) -> list[str]:
        lacking = {name: sizes for name, sizes in self.workload.needs(self.room).items() if sizes[0] > sizes[1]}
        if not lacking:
            return []
        parts = (
            f"{_gib(needed)} GiB of {name}, where {_gib(free)} GiB is free" for name, (needed, free) in lacking.items()
        )
        lines = [f"This run needs about {'; and '.join(parts)}.", *advice(self.leeway, self.workload, self.room)]
        if "disk" in lacking:
            lines.append(f"The cache is {Cache().root}. UNLEARNBENCH_CACHE moves it, and `cache prune` shrinks it.")
        if "disk for downloads" in lacking:
            lines.append("HF_HOME moves the downloads to another disk.")
        return lines

    def _table(self) -> Table:
        workload, room, hardware = self.workload, self.room, self.workload.hardware
        stages = defaultdict(list)
        for job, demand in workload.demands:
            stages[demand.stage].append((job, demand))
        lines = [
            [stage, str(len(own)), *map(_gib, (workload.device(own, room), workload.host(own), workload.disk(own)))]
            for stage, own in stages.items()
        ]
        if downloads := workload.estimator.downloads:
            lines.append(
                ["Downloads" if room.hub_disk is None else "Downloads, to another disk", "", "", "", _gib(downloads)]
            )
        needed, free = zip(*list(workload.needs(room).values())[:3], strict=True)
        lines += [["Whole run", str(len(workload.demands)), *map(_gib, needed)], ["Free", "", *map(_gib, free)]]
        cells = [["Stage", "Jobs", "Each GPU", "Host", "Disk"], *lines]
        if hardware.accelerator == "cpu":
            cells = [line[:2] + line[3:] for line in cells]
        notes = [workload.estimator.note]
        if room.is_planned:
            notes.append("This node has no GPU, so 80 GB ones are assumed, and host memory is not compared.")
        if self.leeway.config.slurm:
            notes.append("The nodes' memory is not compared. Give --slurm a mem of at least the host's figure.")
        layout = f"{hardware.processes} processes ({hardware.strategy})" if hardware.processes > 1 else "one process"
        layout = f"{workload.workers} workers" if workload.workers > 1 else layout
        return Table(f"Estimated peak memory and disk in GiB, on {layout}", cells[0], cells[1:], notes)


def _gib(size: float) -> str:
    return f"{size / GIB:.{1 if size >= GIB else 2}f}" if math.isfinite(size) else MISSING
