"""Find this process's rank and its hardware, whether it was started alone, by torchrun or by SLURM."""

import os
import re
import warnings
from dataclasses import dataclass

from benchmark.config import TrainingConfig
from benchmark.core.errors import HardwareWarning, UsageError
from benchmark.core.gpus import unusable_gpu, usable_gpus
from benchmark.core.hardware import Accelerator, Hardware


@dataclass(frozen=True)
class Topology:
    """How many processes a run has, and which of them this is."""

    devices: int = 1
    num_nodes: int = 1
    rank: int = 0
    is_launched: bool = False
    """If this is set, a launcher has started all the processes."""

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes


def find_topology(config: TrainingConfig) -> Topology:
    """Return the run's topology. Flags that cannot work together are refused here, before anything loads."""
    devices = config.devices or _gpus_asked_for(config) or 1
    topology = _under_torchrun(config) or _under_slurm(config) or Topology(devices, config.num_nodes or 1)
    if topology.is_launched and config.slurm:
        raise UsageError("--slurm starts each job's processes itself. Run the command without torchrun or srun.")
    if topology.num_nodes > 1 and not (topology.is_launched or config.dry_run or config.slurm):
        raise UsageError("--num-nodes needs --slurm, or torchrun or srun to start the command on every node.")
    if config.strategy and topology.processes == 1:
        raise UsageError(f"--strategy {config.strategy} needs several processes. Add --devices 2 or more.")
    if (config.jobs or 1) > 1 and topology.processes > 1 and not config.slurm:
        raise UsageError("--jobs runs several models side by side, and --devices splits one. Use one of them.")
    return topology


def choose_hardware(config: TrainingConfig, topology: Topology, is_light: bool) -> Hardware:
    """Return the run's hardware. Tiny models stay on the CPU unless the user says otherwise."""
    return Hardware(
        _accelerator(config, topology, is_light),
        topology.devices,
        topology.num_nodes,
        config.strategy or Hardware.strategy,
        config.micro_batch_size,
        config.activation_checkpointing,
        config.checkpoint_seconds or Hardware.checkpoint_seconds,
    )


def _accelerator(config: TrainingConfig, topology: Topology, is_light: bool) -> Accelerator:
    if config.slurm:
        has_gpus = any(name.startswith("gpus") or "gpu" in config.slurm.get("gres", "") for name in config.slurm)
        return config.accelerator or ("cuda" if has_gpus else "cpu")
    # A run that is known to stay on the CPU must not import torch here: if it is cached, it never needs it.
    if config.accelerator == "cpu" or (is_light and not config.accelerator):
        return "cpu"
    gpus = usable_gpus()
    if not (gpus or config.accelerator):
        if cause := unusable_gpu():
            warnings.warn(f"The run is on the CPU. {cause}", HardwareWarning, stacklevel=2)
        return "cpu"
    if gpus < topology.devices and not config.dry_run:
        fix = "Lower --devices, or add --accelerator cpu." if gpus else "Use --accelerator cpu."
        shortage = f"This node has {gpus} usable CUDA GPUs, and the run needs {topology.devices}."
        raise UsageError(" ".join([shortage, unusable_gpu() or fix]))
    return "cuda"


def _gpus_asked_for(config: TrainingConfig) -> int:
    """Return how many GPUs `--slurm` asks for on each node, as a number or as `TYPE:NUMBER`."""
    asked = (config.slurm.get(name, "") for name in ("gpus", "gpus-per-node", "gpus_per_node"))
    return max(int(found[1]) if (found := re.fullmatch(r"(?:.+:)?(\d+)", value)) else 0 for value in asked)


def _under_torchrun(config: TrainingConfig) -> Topology | None:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    devices, processes = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
    nodes = int(os.environ["GROUP_WORLD_SIZE"])
    if devices * nodes != processes:
        raise UsageError("Every node must run as many processes. Give each torchrun the same --nproc-per-node.")
    for flag, given, started in (("devices", config.devices, devices), ("num-nodes", config.num_nodes, nodes)):
        if given not in (None, started):
            raise UsageError(f"--{flag} is {given}, and torchrun started {started}. Leave the flag out.")
    return Topology(devices, nodes, int(os.environ["RANK"]), is_launched=True)


def _under_slurm(config: TrainingConfig) -> Topology | None:
    """Return the topology under srun. A batch script has SLURM's variables too, but no step with several tasks."""
    tasks, devices, nodes = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)), config.devices or 1, config.num_nodes or 1
    if tasks == 1 or getattr(config, "shard", None):
        return None
    has_own_gpu = _is_bound_to_one_gpu()
    if tasks != devices * nodes and (config.devices or config.num_nodes or not has_own_gpu):
        raise UsageError(
            f"srun started {tasks} tasks, and --devices times --num-nodes is {devices * nodes}. "
            "Give --devices the tasks per node, and --num-nodes the nodes."
        )
    rank = int(os.environ["SLURM_PROCID"])
    if has_own_gpu:
        # Every task knows its GPU as number 0, just as if it had a node to itself.
        devices, nodes = 1, tasks
        _avoid_peer_access(tasks, rank)
    elif int(os.environ["SLURM_LOCALID"]) != rank % devices:
        raise UsageError(f"srun must fill each node in turn. Give it --ntasks-per-node={devices}.")
    from lightning.pytorch.plugins.environments import SLURMEnvironment

    slurm = SLURMEnvironment(auto_requeue=False)
    os.environ.update(MASTER_ADDR=slurm.main_address, MASTER_PORT=str(slurm.main_port))
    return Topology(devices, nodes, rank, is_launched=True)


def _is_bound_to_one_gpu() -> bool:
    """Say whether `--gpus-per-task=1` hides the other GPUs from this task. Under `--gpu-bind=none` it does not."""
    asks_for_one = re.fullmatch(r"(.+:)?1", os.environ.get("SLURM_GPUS_PER_TASK", "")) or re.search(
        r"gres[/:]gpu(:[^,]+)?[=:]1(,|$)", os.environ.get("SLURM_TRES_PER_TASK", "")
    )
    return bool(asks_for_one and re.fullmatch(r"[^,]+", os.environ.get("CUDA_VISIBLE_DEVICES", "")))


def _avoid_peer_access(tasks: int, rank: int) -> None:
    """Keep NCCL from opening a neighbour's GPU, which fails with "invalid device ordinal" where SLURM hides it."""
    if "NCCL_P2P_DISABLE" in os.environ or int(os.environ.get("SLURM_STEP_NUM_NODES", 1)) == tasks:
        return
    os.environ["NCCL_P2P_DISABLE"] = "1"
    if rank == 0:
        note = "Under --gpus-per-task, GPUs exchange data through host memory. --gpus-per-node is faster."
        warnings.warn(note, HardwareWarning, stacklevel=2)
