#!/bin/bash
# Run import, curate, pack or mine as a SLURM array. From the repository's root:
#   sbatch --partition=cpu launch/prepare.sbatch pack records --out shards --model Qwen/Qwen2.5-VL-7B-Instruct
# This small job plans the work, submits the array to its own partition and account, and joins the results.
#
#   JOBS           how many of the array's jobs run at once (32)
#   ARRAY_OPTIONS  more sbatch options for them, such as "time=2:00:00 mem=32G"
#SBATCH --job-name=prepare
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=2
#SBATCH --time=24:00:00 --requeue
#SBATCH --output=slurm-%x-%j.out --open-mode=append

# shellcheck source=launch/program.sh
source "${MEGATRON_GUI_HOME:-$SLURM_SUBMIT_DIR}/launch/program.sh"
array="jobs=${JOBS:-32} partition=$SLURM_JOB_PARTITION ${SLURM_JOB_ACCOUNT:+account=$SLURM_JOB_ACCOUNT}"
exec "$program" "$@" --slurm "$array ${ARRAY_OPTIONS:-}"
