"""Find this process's rank and its hardware, whether it was started alone, by torchrun or by SLURM."""

import os
from dataclasses import dataclass

from benchmark.core.errors import UsageError
from benchmark.core.hardware import Hardware
from benchmark.core.options import Options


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


def find_topology(options: Options) -> Topology:
    """Return the run's topology. Flags that cannot work together are refused here, before anything loads."""
    topology = (
        _under_torchrun(options) or _under_slurm(options) or Topology(options.devices or 1, options.num_nodes or 1)
    )
    if topology.num_nodes > 1 and not (topology.is_launched or options.dry_run):
        raise UsageError("--num-nodes needs torchrun or srun to start the command on every node.")
    if options.strategy and topology.processes == 1:
        raise UsageError(f"--strategy {options.strategy} needs several processes. Add --devices 2 or more.")
    if options.quantize and options.strategy == "fsdp":
        raise UsageError("FSDP cannot split 4-bit weights. Use --strategy ddp with --quantize.")
    if (options.jobs or 1) > 1 and topology.processes > 1:
        raise UsageError("--jobs runs several models side by side, and --devices splits one. Use one of them.")
    return topology


def choose_hardware(options: Options, topology: Topology, is_light: bool) -> Hardware:
    """Return the run's hardware. Tiny models stay on the CPU unless the user says otherwise."""
    import torch

    gpus = torch.cuda.device_count()
    accelerator = options.accelerator or ("cuda" if gpus and not is_light else "cpu")
    if accelerator == "cuda" and gpus < topology.devices and not options.dry_run:
        raise UsageError(
            f"This node has {gpus} CUDA GPUs, and the run needs {topology.devices}. "
            "Lower --devices, or add --accelerator cpu."
        )
    return Hardware(
        accelerator,
        topology.devices,
        topology.num_nodes,
        options.strategy or Hardware.strategy,
        options.micro_batch_size,
        options.activation_checkpointing,
        options.checkpoint_seconds or Hardware.checkpoint_seconds,
    )


def _under_torchrun(options: Options) -> Topology | None:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    devices, processes = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
    nodes = int(os.environ["GROUP_WORLD_SIZE"])
    if devices * nodes != processes:
        raise UsageError("Every node must run as many processes. Give each torchrun the same --nproc-per-node.")
    for flag, given, started in (("devices", options.devices, devices), ("num-nodes", options.num_nodes, nodes)):
        if given not in (None, started):
            raise UsageError(f"--{flag} is {given}, and torchrun started {started}. Leave the flag out.")
    return Topology(devices, nodes, int(os.environ["RANK"]), is_launched=True)


def _under_slurm(options: Options) -> Topology | None:
    """Return the topology under srun. A batch script has SLURM's variables too, but no step with several tasks."""
    tasks, devices, nodes = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)), options.devices or 1, options.num_nodes or 1
    if tasks == 1 or options.shard:
        return None
    if tasks != devices * nodes:
        raise UsageError(
            f"srun started {tasks} tasks, and --devices times --num-nodes is {devices * nodes}. "
            "Give --devices the tasks per node, and --num-nodes the nodes."
        )
    rank = int(os.environ["SLURM_PROCID"])
    if int(os.environ["SLURM_LOCALID"]) != rank % devices:
        raise UsageError(f"srun must fill each node in turn. Give it --ntasks-per-node={devices}.")
    from lightning.pytorch.plugins.environments import SLURMEnvironment

    slurm = SLURMEnvironment(auto_requeue=False)
    os.environ.update(MASTER_ADDR=slurm.main_address, MASTER_PORT=str(slurm.main_port))
    return Topology(devices, nodes, rank, is_launched=True)
