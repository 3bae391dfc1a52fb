# Starts vLLM. The preset's own flags come before --end-of-preset, and the container's args after it.
set -fu
flags=()
while [[ $1 != --end-of-preset ]]; do
  if [[ $1 == --shutdown-timeout=* ]]; then
    # vLLM has had this flag since 0.18, and the image may be another than the preset's.
    IFS=. read -r major minor _ < <(python3 -c 'import importlib.metadata as m; print(m.version("vllm"))' 2>/dev/null)
    [[ ! ${major:-}.${minor:-} =~ ^[0-9]+\.[0-9]+$ ]] || ((major == 0 && minor < 18)) || flags+=("$1")
  elif [[ $1 ]]; then
    flags+=("$1")
  fi
  shift
done
shift

# Kubernetes sets VLLM_PORT to a URL if the namespace has a Service named vllm.
[[ ${VLLM_PORT:-} != *://* ]] || unset VLLM_PORT

# Appends text that is written as shell words.
words() {
  local -
  set +u
  eval "flags+=(${1//$'\r'/}
  )" || { echo "check the quotes in $2: it must be shell words" >&2; exit 2; }
}

# Has NCCL, NVSHMEM and UCX use the active RoCE devices and their commonest IPv4 GID index.
roce() {
  local port type index best=3 devices= ports= seen=()
  set +f
  for port in "${INFINIBAND_SYSFS:-/sys/class/infiniband}"/mlx5_*/ports/1; do
    grep -qs ACTIVE "$port/state" && grep -qs "${KSERVE_INFER_IB_GID_INDEX_GREP:-RoCE v2}" "$port"/gid_attrs/types/* || continue
    type=${port%/ports/1}
    devices+=,${type##*/} ports+=,${type##*/}:1
    for index in $(ls "$port/gids" | sort -n); do
      if grep -qs "${KSERVE_INFER_IB_GID_INDEX_GREP:-RoCE v2}" "$port/gid_attrs/types/$index" && grep -qs '^\(0000:\)\{5\}ffff:' "$port/gids/$index"; then
        seen[index]=$((${seen[index]:-0} + 1))
        break
      fi
    done
  done
  set -f
  [[ $devices ]] || { echo "no active RoCE device was found" >&2; return; }
  export NCCL_IB_HCA=${NCCL_IB_HCA:-${devices#,}} NVSHMEM_HCA_LIST=${NVSHMEM_HCA_LIST:-${ports#,}} UCX_NET_DEVICES=${UCX_NET_DEVICES:-${ports#,}}
  for index in "${!seen[@]}"; do
    ((${seen[index]} <= ${seen[best]:-0})) || best=$index
  done
  [[ ${NCCL_IB_GID_INDEX:-}${seen[best]:-} ]] || return
  export NCCL_IB_GID_INDEX=${NCCL_IB_GID_INDEX:-$best}
  export NVSHMEM_IB_GID_INDEX=${NVSHMEM_IB_GID_INDEX:-$NCCL_IB_GID_INDEX} UCX_IB_GID_INDEX=${UCX_IB_GID_INDEX:-$NCCL_IB_GID_INDEX}
}
[[ ${KSERVE_INFER_ROCE:-} != true ]] || roce
#if group

# The leader's name resolves only once its pod has an address, and vLLM binds to it.
leader=${LWS_LEADER_ADDRESS:?is set by the LeaderWorkerSet controller}
for ((attempt = ${DP_ADDRESS_RESOLVE_ATTEMPTS:-30}; attempt > 0; attempt--)); do
  if read -r address _ < <(getent hosts "$leader"); then
    leader=$address
    break
  fi
  sleep 1
done
#end
#if data
for i in "${!flags[@]}"; do
  [[ ${flags[i]} != --data-parallel-size ]] || ranks=${flags[i + 1]}
  [[ ${flags[i]} != --data-parallel-size-local ]] || local_ranks=${flags[i + 1]}
done
flags+=(--data-parallel-address "$leader")
if ((${LWS_GROUP_SIZE:-0} * local_ranks > ranks)); then
  # Each rank spans several pods, and vLLM works out which.
  flags+=(--distributed-executor-backend mp --nnodes "$LWS_GROUP_SIZE" --master-addr "$leader" --node-rank "${LWS_WORKER_INDEX:-0}")
elif [[ ${LWS_WORKER_INDEX:-0} != 0 ]]; then
  # On the leader this flag would turn on a mode that refuses headless workers.
  flags+=(--data-parallel-start-rank "$((LWS_WORKER_INDEX * local_ranks))")
fi
[[ ${LWS_WORKER_INDEX:-0} != 0 || $ranks == 1 ]] || flags+=(--api-server-count "${VLLM_API_SERVER_COUNT:-8}")
#end
#if pipeline
for i in "${!flags[@]}"; do
  [[ ${flags[i]} != --nnodes ]] || flags[i + 1]=${LWS_GROUP_SIZE:-${flags[i + 1]}}
done
flags+=(--master-addr "$leader" --node-rank "${LWS_WORKER_INDEX:-0}")
#end

words "${VLLM_ADDITIONAL_ARGS:-}" VLLM_ADDITIONAL_ARGS
# An argument is text. These forms are for manifests that were written for a shell to read again.
for arg; do
  if [[ $arg =~ ^(--[[:alnum:]_.-]+=)?\'[^\']*\'$ || $arg =~ ^--[[:alnum:]_.-]+[[:space:]] ]]; then
    words "$arg" args
  else
    flags+=("$arg")
  fi
done
# vLLM takes a GGUF file only by its own path.
model=/mnt/models
[[ -e $model/config.json ]] || model=$(compgen -G "$model/*.gguf" | sort | grep -m1 -v mmproj || echo "$model")
exec vllm serve "$model" "${flags[@]}"
