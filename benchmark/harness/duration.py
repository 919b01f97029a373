"""Say roughly how long a run's pending jobs will take, from their arithmetic and the speed of this machine."""

import timeit
from datetime import timedelta

from benchmark.core.job import Job
from benchmark.engine.environment import usable_cores
from benchmark.harness.workload import Workload

_SIDE = {"cpu": 512, "cuda": 8192}
# A training reaches about this share of the speed of one large matrix product.
_EFFICIENCY = 0.5
# A job opens its model, and writes its folder.
_SECONDS_OF_A_JOB = 0.2
_FLOPS_OF_A_PLANNED_GPU = {False: 150e12, True: 300e12}
"""These are an A100's, in TF32 and in mixed precision."""


def duration_note(workload: Workload, is_elsewhere: bool) -> str | None:
    """Return a sentence on the run's time, if its family says what its jobs' effort costs."""
    if not (effort := workload.estimator.effort):
        return None
    import torch

    hardware = workload.hardware
    if hardware.accelerator == "cuda" and (is_elsewhere or not torch.cuda.is_available()):
        flops, where = _FLOPS_OF_A_PLANNED_GPU[effort.is_mixed], "GPUs like the A100"
    else:
        flops, where = _flops_per_second(hardware.accelerator, effort.is_mixed), "this machine"
        # Workers, and a job's processes, share the cores.
        flops /= workload.workers * hardware.devices if hardware.accelerator == "cpu" else 1

    def seconds(job: Job) -> float:
        sharing = hardware.processes if job.is_collective else 1
        return _SECONDS_OF_A_JOB + job.effort * (effort.flops / (_EFFICIENCY * flops * sharing) + effort.overhead)

    total = sum(seconds(job) for job, _ in workload.demands)
    if is_elsewhere:
        longest = max(seconds(job) for job, _ in workload.demands)
        return f"On {where}, the jobs take roughly {_clock(total)} in all, and the longest {_clock(longest)}."
    return f"On {where}, the run takes roughly {_clock(total / min(workload.workers, usable_cores()))}."


def _flops_per_second(device: str, is_mixed: bool) -> float:
    import torch

    side = _SIDE[device]
    matrix = torch.ones(side, side, device=device, dtype=torch.bfloat16 if is_mixed else torch.float32)
    # Reading a value waits for a GPU.
    return 2 * side**3 / min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=5))


def _clock(seconds: float) -> str:
    """Return hours, minutes and seconds, rounded so as to claim no precision."""
    step = 10 if seconds < 600 else 60 if seconds < 7200 else 1800
    return str(timedelta(seconds=max(round(seconds / step), 1) * step))
