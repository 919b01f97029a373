"""How much host memory this process may use, within the limits that a container or SLURM sets through cgroups."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For each version, the files of the limit and of the usage, and what the statistics' names begin with.
_VERSION_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
_VERSION_2 = "memory.max", "memory.current", ""


def total_host_memory() -> int:
    """Return the machine's memory in bytes, or the lowest limit that applies to this process."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _limits())])


def free_host_memory() -> int:
    """Return how many more bytes can be taken. The page cache counts as free, since the kernel gives it up."""
    return min([psutil.virtual_memory().available, *(max(limit - used, 0) for limit, used in _limits())])


def _limits() -> Iterator[tuple[int, int]]:
    """Yield the limit and the usage of this process's cgroup, and of each one above it, where a limit is set."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_file, usage_file, prefix = _VERSION_1 if controllers else _VERSION_2
        group = Path(name.lstrip("/"))
        # A container sees its own cgroup at the root, whatever name it is told.
        for folder in (_CGROUPS / controllers / part for part in (group, *group.parents)):
            try:
                limit, usage = (int((folder / file).read_text()) for file in (limit_file, usage_file))
            except (OSError, ValueError):
                continue
            yield limit, usage - _page_cache(folder, prefix)


def _page_cache(folder: Path, prefix: str) -> int:
    file = folder / "memory.stat"
    statistics = dict(map(str.split, file.read_text().splitlines())) if file.exists() else {}
    return sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
