#!/bin/bash
#SBATCH --array=1-4
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=4:00:00
# A quarter of the methods each. When all have ended, run the command without --shard to write the board.
python -m benchmark --suite llm-tofu --scale small --method all --shard "$SLURM_ARRAY_TASK_ID/4" "$@"
