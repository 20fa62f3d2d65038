#!/bin/bash
# The body of the training jobs: one rank for each task, a save at the time-limit warning, and requeueing.
#
#   CONTAINER_IMAGE, CONTAINER_MOUNTS  run in this Pyxis image instead of the repository's .venv
#   MAX_CRASHES                        how many crashes are requeued between orderly stops (3)
set -uo pipefail

readonly refused=2 stopped=75  # As in megatron_gui/parallel/stopping.py.
readonly crashes=$SLURM_SUBMIT_DIR/.slurm-$SLURM_JOB_ID.crashes
# shellcheck source=launch/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/program.sh"

# srun's own exit code may be that of a rank it had to kill, so a rank that knows why it left writes that here.
export MEGATRON_GUI_VERDICT=$SLURM_SUBMIT_DIR/.slurm-$SLURM_JOB_ID.verdict
MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
export MASTER_ADDR
export CUDA_DEVICE_MAX_CONNECTIONS=1  # Megatron's sequence parallelism needs it to overlap communication.
export PYTORCH_ALLOC_CONF=${PYTORCH_ALLOC_CONF:-expandable_segments:True}  # No two packs have the same size.

options=(--kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
if [[ -n ${CONTAINER_IMAGE:-} ]]; then
    mounts=$SLURM_SUBMIT_DIR:$SLURM_SUBMIT_DIR${CONTAINER_MOUNTS:+,$CONTAINER_MOUNTS}
    options+=(--container-image="$CONTAINER_IMAGE" --container-mounts="$mounts" --container-workdir="$SLURM_SUBMIT_DIR")
    program=megatron-gui
fi

rm -f "$MEGATRON_GUI_VERDICT"
srun "${options[@]}" "$program" train "$@" &
step=$!
trap 'kill -USR1 "$step" 2>/dev/null' USR1 TERM  # srun hands USR1 to every rank.
while kill -0 "$step" 2>/dev/null; do wait "$step"; done  # A trapped signal ends each wait early.
wait "$step"
code=$?
[[ -s $MEGATRON_GUI_VERDICT ]] && code=$(head -n 1 "$MEGATRON_GUI_VERDICT")
rm -f "$MEGATRON_GUI_VERDICT"

finish() {
    rm -f "$crashes"
    echo "$1"
    exit "$code"
}
((code == 0)) && finish "The run is complete."
((code == refused)) && finish "Not requeued: it would fail the same way. The error is above."
# Cancelled, or being requeued by SLURM itself. Requeueing a cancelled job would bring it back.
[[ $(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T) == RUNNING ]] || finish "SLURM is ending this job."

if ((code == stopped)); then
    rm -f "$crashes"
else
    echo "$code" >>"$crashes"
    (($(wc -l <"$crashes") > ${MAX_CRASHES:-3})) && finish "Not requeued: too many crashes."
fi
echo "Requeueing after exit code $code."
scontrol requeue "$SLURM_JOB_ID"
exit "$code"
