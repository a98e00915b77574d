# What both watchdogs share, in POSIX sh. `members` prints the pids to freeze.
#
#   LEASE_FILE    see lease-file.ts

has_lease() {
  { read -r until_ms && { read -r stay_frozen || :; }; } <"$LEASE_FILE" && read -r uptime _ </proc/uptime || return
  # The 1 keeps hundredths such as 08 from being read as octal.
  left_ms=$((until_ms - ${uptime%.*} * 1000 - (1${uptime#*.} - 100) * 10))
  [ "$left_ms" -gt 0 ]
}

is_stopped() {
  read -r stat <"/proc/$1/stat" || return
  case ${stat##*) } in [Tt]*) ;; *) false ;; esac
}

# Adds to $frozen the processes that it stops, and leaves all that it found in $pids. Repeated for those that fork meanwhile.
freeze() {
  last= rounds=50
  while pids=$(members) && [ "$pids" != "$last" ] && [ $((rounds -= 1)) -ge 0 ]; do
    last=$pids
    for pid in $pids; do is_stopped "$pid" || { kill -s STOP "$pid" && frozen="$frozen $pid "; }; done
  done
}
