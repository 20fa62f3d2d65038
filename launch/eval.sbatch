#!/bin/bash
# Score every checkpoint of a run, and add the scores to its W&B run. From the repository's root:
#   sbatch launch/eval.sbatch RUN BENCHMARK --data PATH [OPTIONS...]
# Each checkpoint is exported to $TMPDIR and loaded from there. A requeued job goes on where it was.
#SBATCH --job-name=eval
#SBATCH --nodes=1 --ntasks=1 --gpus-per-node=1 --cpus-per-task=8
#SBATCH --time=12:00:00 --requeue
#SBATCH --output=slurm-%x-%j.out --open-mode=append

# shellcheck source=launch/program.sh
source "${MEGATRON_GUI_HOME:-$SLURM_SUBMIT_DIR}/launch/program.sh"
exec "$program" eval --model "${1:?give a run, a benchmark and its options}" "${@:2}" --every-checkpoint --wandb
