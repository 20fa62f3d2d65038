#!/bin/bash
# Submit Video2GUI's ablation table as separate jobs in one W&B group, named after RUNS.
#
#   launch/ablate.sh [SBATCH_OPTIONS...] RUNS STAGE1_SHARDS STAGE2_SHARDS [OVERRIDES...]
#
# Write each sbatch option as --name=value. Overrides go to every job. The model is the paper's, MiMo-VL-7B, unless
# model=... or model.path=... names another. The row without stage 2 is RUNS/full-stage1.
set -euo pipefail

options=()
while [[ ${1:-} == -* ]]; do
    options+=("$1")
    shift
done
if (($# < 3)); then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
runs=$1 first=$2 second=$3
shift 3
shared=(model=mimo_vl_7b "wandb.group=$(basename "$runs")" "$@")
MEGATRON_GUI_HOME=$(cd "$(dirname "$0")/.." && pwd)
export MEGATRON_GUI_HOME

# submit SCRIPT NAME DEPENDENCY OVERRIDES...  prints the job's number
submit() {
    local job
    job=$(sbatch --parsable "${options[@]}" --job-name="$2" ${3:+"--dependency=afterok:$3"} \
        "$MEGATRON_GUI_HOME/launch/$1.sbatch" "${shared[@]}" "run.dir=$runs/$2" "${@:4}") || exit
    echo "$2: job ${job%%;*}" >&2
    echo "${job%%;*}"
}

for row in full no-ground no-action no-traj; do
    off=()
    [[ $row == full ]] || off=("objectives.${row#no-}=0")
    stage1=$(submit pretrain "$row-stage1" "" "data.path=$first" "${off[@]}")
    submit posttrain "$row" "$stage1" "data.path=$second" "model.path=$runs/$row-stage1" >/dev/null
done
submit posttrain no-stage1 "" "data.path=$second" >/dev/null
