#!/bin/bash
# Video2GUI's stage 2. From the repository's root:  sbatch launch/posttrain.sbatch OVERRIDES...
# Options before the script's name replace those below. docs/slurm.md has the rest.
#SBATCH --job-name=posttrain
#SBATCH --nodes=32 --ntasks-per-node=8 --gpus-per-node=8 --cpus-per-task=8 --mem=0
#SBATCH --time=24:00:00 --signal=B:USR1@600 --requeue
#SBATCH --output=slurm-%x-%j.out --open-mode=append

exec bash "${MEGATRON_GUI_HOME:-$SLURM_SUBMIT_DIR}/launch/job.sh" recipe=video2gui_posttrain "$@"
