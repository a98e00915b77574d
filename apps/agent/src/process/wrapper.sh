# Runs one pod and outlives the agent. POSIX sh, started in the pod's folder as the leader of a new session.
# The pod's own variables never enter this shell: they reach the command through `env -S "$WORDS"`.
# Facts are recorded as the names of empty files, which appear atomically and need no free block.
#
#   WORDS                                   the arguments of env
#   POD_MARK, HELPER_MARK, WATCHDOG_MARK    see process-tree.ts
#   SEGMENT_BYTES, SEGMENTS                 the size and number of log files
#   LEASE_FILE, WATCHDOG                    see lease/lease.sh, which precedes this; `kill_pod` or `freeze_pod` at its end, or empty
#   DEFERRED                                what waits for an assignment: `command`, `read`, or empty for nothing
#   READERS                                 with a process for each chip, what each one's assignment files have in their names
#   AS_USER, POD_UID                        the words that switch to the pod's user, and its uid; empty to stay this one
#   HELPER_CGROUPS, POD_CGROUPS             see pod-cgroups.ts
#   LOCKABLE_KIB                            the hard limit on locked memory, which would take a fork to read here
#   IN_CONTAINER                            set when WORDS run a container engine; see container/containers.ts

# A signal to the process group is meant for the command alone.
trap '' HUP INT QUIT TERM USR1 USR2

# dash and bash name this limit differently.
mark() { ulimit -S -w "$1" || ulimit -S -x "$1"; }

enter_cgroups() {
  IFS='
'
  for procs_file in $1; do echo 0 >"$procs_file"; done
  unset IFS
}

claim() {
  read -r stat <"/proc/$$/stat"
  # Only one wrapper can create the file, so launching a pod twice runs it once.
  set -C
  echo "$stat" >pid || exit 1
  set +C
  # Held by every helper, so that an agent can read them should the folder be deleted. See lost-pods.ts.
  exec 5<pid 6<pod.json
  [ -z "$DEFERRED" ] || exec 7<assigned.json
}

# Goes to the folder that an agent has put back, or keeps up with a data folder that was renamed. Fails if there is none.
follow_folder() {
  if [ -e "$FOLDER/pid" ]; then
    cd "$FOLDER"
  else
    [ pid -ef "../../pods/${FOLDER##*/}/pid" ] && cd -P . || return
  fi
  LEASE_FILE=${PWD%/*/*}/${LEASE_FILE##*/}
}

# For a command that ends before any agent has done this. The pod's variables go back only into a data folder that remains.
restore_folder() {
  umask 077
  [ -d "${FOLDER%/*/*}" ] && has_data_dir=yes
  mkdir -p "$FOLDER/log" && cd "$FOLDER" && true >lost || return
  [ -n "$has_data_dir" ] || return
  cat /proc/self/fd/5 >pid
  [ -z "$DEFERRED" ] || cat /proc/self/fd/7 >assigned.json
  cat /proc/self/fd/6 >pod.json
}

run_command() {
  (
    trap - HUP INT QUIT TERM USR1 USR2
    mark "$POD_MARK"
    # The agent writes the file and then looks for the mark, so one side always sees the other.
    while [ -e frozen ] && [ ! -e stopping ]; do sleep 0.2; done
    if [ -e stopping ] || [ -e disconnected ]; then exit 143; fi
    exec 2>&1 5<&- 6<&- 7<&-
    enter_cgroups "$POD_CGROUPS"
    # Drivers pin memory. Only root can raise the hard limit.
    ulimit -l unlimited 2>/dev/null || ulimit -l "$LOCKABLE_KIB"
    # Programs open /dev/stdout by name, which only the pipe's owner may do.
    if [ -n "$POD_UID" ]; then chown "$POD_UID" /dev/stdout ${DEFERRED:+*.fifo}; fi
    if [ -n "$IN_CONTAINER" ]; then
      # Signals are for the container's processes. The engine's command stays to clean up after them.
      mark "$HELPER_MARK"
      exec setsid env -S "$WORDS"
    fi
    if [ "$DEFERRED" = command ] && [ ! -e setup.sh ]; then
      [ -e launch.sh ] || true >waiting
      muster_await wake.fifo launch.sh
      true >started
      . ./launch.sh
    fi
    if [ -e setup.sh ]; then exec 8>environment 9<>setup.steps; else true >started; fi
    # The user changes first, so that variables such as LD_PRELOAD never reach a program of root's.
    exec $AS_USER env -S "$WORDS"
  )
  code=$?
  follow_folder || restore_folder
  true >"exit.$code"
}

# Answers the command's read of its assignment. cat is running beforehand, so that waking it starts no process.
# Without a reader it stays until the pod ends, for one that found the FIFO just before the plain file replaced it.
# Both halves only wait, so like the watchdog they are killed with the pod and do not delay its end.
answer_read() {
  {
    mark "$WATCHDOG_MARK"
    muster_await wake.fifo "assignment$1.json"
    exec >&-
  } | {
    mark "$WATCHDOG_MARK"
    # Returns when the command opens the other end.
    exec >"assignment$1.fifo"
    true >"waiting$1"
    exec cat - "assignment$1.json"
  } &
}

write_log() {
  # A full disk loses the rest of that segment, but never breaks the command's pipe.
  FOLDER=$FOLDER SHELL=/bin/sh split -b "$SEGMENT_BYTES" -d -a 12 --filter='
    [ ! -d "$FOLDER/log" ] || cd "$FOLDER"
    set -- log/*
    [ "$#" -lt "$SEGMENTS" ] || rm -f "$1"
    cat >"$FILE" || cat >/dev/null' - "log/$SEGMENT_BYTES."
  # Anything left means that split itself has died.
  if read -r _; then cat >/dev/null; fi
}

# A host that shuts down sends SIGTERM to everything, and a trainer may then save and exit 0. Muster's own stops never
# reach this, and in a session of its own it does not hear a script's `kill 0` either. It ends when the log does.
# systemd stops a container's processes apart from these, and perhaps sooner, so it is asked as well.
record_shutdown() {
  trap - TERM
  exec setsid sh -c 'trap "true >shutdown; exit" TERM
    read -r _
    if [ -e exit.0 ] && [ -d /run/systemd/system ] && [ "$(systemctl is-system-running)" = stopping ]; then
      true >shutdown
    fi' muster-witness
}

members() {
  grep -ls "^Max file locks  *$POD_MARK " /proc/[0-9]*/limits | cut -d / -f 3
}

await_lease_end() {
  while follow_folder; has_lease; do sleep "${left_ms}e-3"; done
}

# The agent kills either watchdog when the pod has ended. This one also sweeps up after a command that exits while no agent runs.
kill_pod() {
  await_lease_end
  set -- exit.*
  [ -e "$1" ] || true >disconnected
  # Repeated for processes that fork meanwhile, and bounded for those that cannot die.
  rounds=50
  while [ $((rounds -= 1)) -ge 0 ]; do
    pids=$(members)
    [ -n "$pids" ] || break
    kill -s KILL $pids
  done
  # Lets the log drain.
  sleep 1
  kill -s KILL 0
}

# A pod whose folder is gone may be unknown to the agent that now writes the lease.
may_thaw() {
  follow_folder && has_lease && [ -e pod.json ] || return
  case " $stay_frozen " in *" ${PWD##*/} "*) false ;; esac
}

freeze_pod() {
  while :; do
    [ -e frozen ] || await_lease_end
    true >frozen
    frozen= looks=0
    until may_thaw; do
      [ -e frozen ] || true >frozen
      # Now and then, for a process that has started or been woken since.
      [ $((looks % 10)) != 0 ] || freeze
      [ -n "$pids" ] || kill -0 $$ || return
      looks=$((looks + 1))
      sleep 0.2
    done
    # One that was stopped before, as by a debugger, stays so.
    for pid in $(members); do
      case $frozen in *" $pid "*) kill -s CONT "$pid" ;; esac
    done
    rm -f frozen
  done
}

FOLDER=$PWD
mark "$HELPER_MARK"
claim
enter_cgroups "$HELPER_CGROUPS"
# The lease may have run out while an image was pulled, and the command must then not start before it is frozen.
if [ "$WATCHDOG" = freeze_pod ] && ! has_lease; then true >frozen; fi
if [ -n "$WATCHDOG" ]; then
  { mark "$WATCHDOG_MARK" && "$WATCHDOG"; } &
  true >"watchdog.$!"
fi
case $DEFERRED in
command) mkfifo -m 600 wake.fifo || exit ;;
read)
  for reader in ${READERS:-""}; do set -- "$@" "assignment$reader.fifo"; done
  mkfifo -m 600 "$@" wake.fifo || exit
  for reader in ${READERS:-""}; do answer_read "$reader"; done
  ;;
esac
run_command | write_log | record_shutdown
# Wakes an agent that is not this shell's parent.
follow_folder
true >drained
