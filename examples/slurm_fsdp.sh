#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --signal=TERM@300
# One run on eight GPUs. Five minutes before the limit it saves its progress and stops: submit it again to go on.
srun --kill-on-bad-exit=1 python -m benchmark --suite llm-tofu --scale small \
  --num-nodes 2 --devices 4 --strategy fsdp --precision bf16-mixed
