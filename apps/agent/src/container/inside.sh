# Runs in the container as the pod's user, in POSIX sh. The pod's folder is mounted at its own path, and the agent puts
# these above: MUSTER_FOLDER, MUSTER_AWAITS (empty unless the command waits for an assignment), MUSTER_PROCESSES (empty
# unless it starts one for each chip), and muster_prepare, which sets the pod's variables and enters its working folder.
#
#   container.sh init COMMAND...    the first process
#   container.sh pod COMMAND...     its child, which becomes the command
#   container.sh exec COMMAND...    prints its pid, and then as `join` becomes the command in the pod's environment

# Steps are written over one another in a file that needs no free block. See pod-folder.ts.
muster_step() { printf %s "$1" 1<>"$MUSTER_FOLDER/setup.steps"; }

# In a function, as vendors' scripts take any arguments as their own.
muster_setup() { . "$MUSTER_FOLDER/setup.sh"; }

muster_role=$1
shift
muster_shell=/bin/sh
if [ -e "$MUSTER_FOLDER/setup.sh" ]; then muster_shell=$(command -v bash) || muster_shell=/bin/sh; fi

case $muster_role in
init)
  # The first process ignores SIGTERM and inherits orphans, which a program should not have to know.
  exec 2>/dev/null
  (exec "$muster_shell" "$0" pod "$@" 2>&1)
  status=$?
  for events in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ "$status" = 0 ] || while read -r name count; do
      case "$name $count" in 'oom_kill '[1-9]*) echo 'muster: a process was killed for lack of memory' ;; esac
    done <"$events"
  done
  # The engine would say nothing while a leftover process is stuck in a driver.
  read -r steps <"$MUSTER_FOLDER/setup.steps"
  muster_step "${steps%%-*}x$status."
  # Ending would kill the rest, which keep their grace in a stop, or when one of several processes has failed.
  trap '' HUP INT QUIT TERM USR1 USR2
  if [ -e "$MUSTER_FOLDER/stopping" ] || { [ -n "$MUSTER_PROCESSES" ] && [ "$status" != 0 ]; }; then
    while kill -0 -1; do sleep 0.05 || sleep 1; done
  fi
  exit "$status"
  ;;
pod)
  while [ -e "$MUSTER_FOLDER/frozen" ] && [ ! -e "$MUSTER_FOLDER/stopping" ]; do sleep 1; done
  # The agent writes the file and then looks for this process, so one side always sees the other.
  if [ -e "$MUSTER_FOLDER/stopping" ] || [ -e "$MUSTER_FOLDER/disconnected" ]; then exit 143; fi
  muster_prepare || exit 125
  if [ -e "$MUSTER_FOLDER/setup.sh" ]; then
    trap '{ status=$?; set +x; } 2>/dev/null; echo "muster: setup ended with status $status; the command was not started" >&2; exit $((status ? status : 1))' EXIT
    muster_setup
    { muster_status=$?; set +x; } 2>/dev/null
    case $muster_status in 0) ;; *) exit "$muster_status" ;; esac
    trap - EXIT
    export PWD
    export -p >"$MUSTER_FOLDER/environment"
  fi
  if [ -n "$MUSTER_AWAITS" ]; then
    [ -e "$MUSTER_FOLDER/launch.sh" ] || muster_step w
    muster_await "$MUSTER_FOLDER/wake.fifo" "$MUSTER_FOLDER/launch.sh"
    . "$MUSTER_FOLDER/launch.sh"
  fi
  muster_step s
  exec "$@"
  ;;
exec)
  echo $$
  exec "$muster_shell" "$0" join "$@"
  ;;
join)
  muster_prepare || exit 125
  . "$MUSTER_FOLDER/environment"
  cd "$PWD" || exit 125
  if [ -e "$MUSTER_FOLDER/launch.sh" ]; then . "$MUSTER_FOLDER/launch.sh"; fi
  exec "$@"
  ;;
esac
