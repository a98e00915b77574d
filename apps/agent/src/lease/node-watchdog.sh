# Freezes a Kubernetes node's pods while it has no lease, and outlives the agent. POSIX sh, after lease.sh, in the data folder.
#
#   MOUNTS       what the mount that marks each such pod starts with; its id follows
#   AGENT_PID
#   LEAVE        set when the agent is itself in a pod

# Reading the mounts of every process on the host would take seconds.
mount_files() {
  grep -ls 'pod[0-9a-f]\{8\}[-_]' /proc/[0-9]*/cgroup | sed 's/cgroup$/mountinfo/'
}

holders_of() {
  grep -lsF " $1" /dev/null $(mount_files) | cut -d / -f 3
}

members() { holders_of "$MOUNTS"; }

thaw() {
  kept=
  for id in $stay_frozen; do kept="$kept $(echo $(holders_of "$MOUNTS$id ")) "; done
  for pid in $(members); do
    case $kept in *" $pid "*) continue ;; esac
    # A graceful stop pauses some processes itself. Only a full disk can have left no list.
    case " ${frozen:-$pid} " in *" $pid "*) kill -s CONT "$pid" ;; esac
  done
}

# When the agent dies, its container's runtime kills all that is left in that cgroup.
if [ -n "$LEAVE" ]; then
  for procs_file in /proc/1/root/sys/fs/cgroup/cgroup.procs /proc/1/root/sys/fs/cgroup/*/cgroup.procs; do
    # Under cgroup v2 the root is the only hierarchy, and the rest are its children.
    [ -e "$procs_file" ] && echo $$ >"$procs_file" && [ -e /proc/1/root/sys/fs/cgroup/cgroup.procs ] && break
  done
fi

# An earlier agent's watchdog may have frozen some.
read -r frozen <frozen
thawed_but=unknown
while :; do
  if ! has_lease; then
    thawed_but=unknown frozen=${frozen:--}
    freeze
    echo "$frozen" >frozen
    [ -n "$pids" ] || kill -0 "$AGENT_PID" || exit
    sleep 0.2
  elif [ -e frozen ]; then
    [ "$stay_frozen" = "$thawed_but" ] || thaw
    thawed_but=$stay_frozen
    if [ -z "$stay_frozen" ]; then rm -f frozen && frozen=; else sleep 0.2; fi
  else
    sleep "${left_ms}e-3"
  fi
done
