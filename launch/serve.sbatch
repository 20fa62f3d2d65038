#!/bin/bash
# An annotator of your own: vLLM on one node. From the repository's root:
#
#   sbatch launch/serve.sbatch MODEL [VLLM OPTIONS...]
#
# Once the model answers, the job writes serve-JOB.yaml for `mine --config` and serve-JOB.key, and removes both when it
# ends. vLLM pins its own torch, so it needs its own environment; docs/annotators.md has the rest.
#
#   VLLM  the vllm executable (vllm)
#   HOST  the address to listen on and to publish (this node's name)
#   PORT  (a free one)
#SBATCH --job-name=serve
#SBATCH --nodes=1 --ntasks=1 --gpus-per-node=8 --cpus-per-task=32 --mem=0
#SBATCH --time=24:00:00
#SBATCH --output=slurm-%x-%j.out
set -euo pipefail

model=${1:?usage: sbatch launch/serve.sbatch MODEL [VLLM OPTIONS...]}
shift
host=${HOST:-$(hostname)}
port=${PORT:-$(python3 -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])')}
stem=${SLURM_SUBMIT_DIR:-.}/serve-${SLURM_JOB_ID:-$$}

# Anyone on the cluster can reach the port, and can read a command line: the key goes by a private file.
VLLM_API_KEY=$(python3 -c 'import secrets; print(secrets.token_urlsafe())')
export VLLM_API_KEY VLLM_NO_USAGE_STATS=1
(umask 077 && echo "$VLLM_API_KEY" >"$stem.key")

# A four-minute window goes as 240 frames.
"${VLLM:-vllm}" serve "$model" --host "$host" --port "$port" --tensor-parallel-size "${SLURM_GPUS_ON_NODE:-1}" \
    --limit-mm-per-prompt '{"image": 256, "video": 1}' "$@" &
server=$!
trap 'kill "$server" 2>/dev/null || true; rm -f "$stem.yaml" "$stem.key"' EXIT
trap 'exit 143' TERM

until curl --silent --fail --noproxy '*' --output /dev/null "http://$host:$port/health"; do
    kill -0 "$server" 2>/dev/null || { echo "vLLM stopped before it was ready." >&2 && exit 1; }
    sleep 1
done
cat >"$stem.partial" <<YAML
annotators:
  default:
    backend: openai
    url: http://$host:$port/v1
    model: '${model//\'/\'\'}'
    key_env: VLLM_API_KEY
    price: {input: 0, output: 0}
    concurrency: 32
YAML
mv "$stem.partial" "$stem.yaml"
echo "Ready:  VLLM_API_KEY=\$(cat $stem.key) megatron-gui mine SRC... --out DIR --config $stem.yaml"
wait "$server"
