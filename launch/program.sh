#!/bin/bash
# Sourced by the job scripts: `program` is the active environment's executable, or else the repository's own.
program=$(dirname "$(dirname "${BASH_SOURCE[0]}")")/.venv/bin/megatron-gui
[[ -z ${VIRTUAL_ENV:-} && -x $program ]] || program=megatron-gui
export PYTHONUNBUFFERED=1
