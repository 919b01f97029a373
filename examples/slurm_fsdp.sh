#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem=128G
#SBATCH --time=4:00:00
#SBATCH --signal=TERM@300
# One run on eight GPUs. Five minutes before the limit it saves its progress and stops: submit it again to go on.
# --mem is for each node. For another model, --dry-run estimates it.
# Some versions of srun do not inherit --cpus-per-task.
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m benchmark --suite llm-tofu --scale small \
  --num-nodes 2 --devices 4 --strategy fsdp --precision bf16-mixed "$@"
