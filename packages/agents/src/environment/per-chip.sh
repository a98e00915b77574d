# Runs a command once for each chip. POSIX sh, with the arguments: how many, command...
# It ends when all have succeeded, or with the status of the first that fails, and leaves the others for the stop.
# The prefix keeps the job's own variables as they are.
muster_count=$1
shift
unset MUSTER_PER_CHIP
# Not from RANK, which a setup may have changed.
muster_first=${MUSTER_RANK:+$((MUSTER_RANK * muster_count))}
# As torchrun does: each process would otherwise start a thread for every core.
[ "$muster_count" = 1 ] || export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
muster_ended="muster-$$-ended"
# The agent makes this beside the peers file, to learn of ranks that finish ahead of the others.
muster_finished=${MUSTER_PEERS%/*}/finished

run() {
  export LOCAL_RANK="$muster_index" JAX_LOCAL_DEVICE_IDS="$muster_index"
  if [ -n "$muster_first" ]; then
    export RANK=$((muster_first + muster_index)) JAX_PROCESS_ID=$((muster_first + muster_index))
  fi
  if [ -n "$muster_assignment" ]; then export MUSTER_ASSIGNMENT="$muster_assignment"; fi
  # This shell stays through a stop, to tell how its process ended.
  trap '' HUP INT QUIT TERM USR1 USR2
  (
    trap - HUP INT QUIT TERM USR1 USR2
    exec "$@" 2>&1 3>&- 4>&-
  )
  # After its output, so that its last words are in the log before the failure is told.
  echo "$muster_ended $?"
}

# A preloaded process starts before it has a rank.
find_rank() {
  if [ -n "$muster_first" ]; then
    rank=$((muster_first + muster_index))
  elif [ -f "$muster_assignment" ] && read -r json <"$muster_assignment"; then
    rank=${json#*'"RANK":"'}
    rank=${rank%%'"'*}
  fi
  mark="[${rank:+rank }${rank:-process $muster_index}]"
}

# A progress bar ends its lines with a carriage return. GNU's tr would hold them back, and busybox has no stdbuf.
split_lines() {
  trap '' HUP INT QUIT TERM USR1 USR2
  PATH=/usr/bin:/bin:$PATH
  if command -v stdbuf >/dev/null; then exec stdbuf -o0 tr '\r' '\n'; fi
  exec tr '\r' '\n'
}

mark_lines() {
  # PIPE is for its status, which nobody reads once another has failed.
  trap '' HUP INT QUIT TERM USR1 USR2 PIPE
  rank=
  while IFS= read -r line || [ -n "$line" ]; do
    [ -n "$rank" ] || find_rank
    case $line in
    *"$muster_ended "*)
      [ -z "${line%"$muster_ended "*}" ] || printf '%s %s\n' "$mark" "${line%"$muster_ended "*}"
      if [ "${line##* }" = 0 ] && [ -w "$muster_finished" ]; then echo "$rank" >>"$muster_finished"; fi
      echo "${line##* } $rank" 2>/dev/null >&4
      exec 4>&-
      ;;
    *) printf '%s %s\n' "$mark" "$line" ;;
    esac
  done
}

# With `&` the process would ignore SIGINT and SIGQUIT, which not every shell can undo. So it starts in the foreground,
# and the subshell that would wait for it is killed.
start() (
  read -r muster_waiter muster_rest </proc/self/stat
  run "$@" | split_lines 3>&- 4>&- | mark_lines >&3 | kill -KILL "$muster_waiter"
)

exec 3>&1
{
  muster_index=0
  while [ "$muster_index" -lt "$muster_count" ]; do
    muster_assignment=${MUSTER_ASSIGNMENT:+${MUSTER_ASSIGNMENT%.json}.$muster_index.json}
    start "$@"
    muster_index=$((muster_index + 1))
  done
} 4>&1 >/dev/null 2>&1 | {
  while [ $((muster_count -= 1)) -ge 0 ]; do
    read -r status rank || exit 137
    [ "$status" != 0 ] || continue
    [ -z "$rank" ] || echo "muster: rank $rank ended with status $status"
    exit "$status"
  done
}
