# A container's preStop hook, in POSIX sh. Its arguments are a signal, such as TERM, and the names of launchers.
# The kubelet signals only the container's command. This first signals the programs that must save, and waits for them.
signal=$1
shift
launcher_names=$*
case $signal in HUP) bit=0 ;; INT) bit=1 ;; QUIT) bit=2 ;; USR1) bit=9 ;; USR2) bit=11 ;; *) bit=14 ;; esac
exec 2>/dev/null
top= frozen= launchers=

# Fails once the process has ended.
read_stat() {
  read -r stat <"/proc/$1/stat" || return
  name=${stat#*\(} && name=${name%\)*}
  set -- ${stat##*\) }
  parent=$2 session=$4 start=${20} ignored=${31} caught=${32}
  [ -n "$caught" ] && { [ "$1" != Z ] || [ "${18}" -gt 1 ]; }
}

# Other containers' processes may be in sight, and the host's. Another user's namespaces cannot be read.
is_ours() {
  [ "/proc/$1/ns/mnt" -ef /proc/$$/ns/mnt ] || [ ! -e "/proc/$1/ns/mnt" ] || return
  while read -r own <&3; do
    read -r other <&4 && [ "$own" = "$other" ] || return
  done 3</proc/$$/cgroup 4<"/proc/$1/cgroup"
}

among() { case " $2 " in *" $1 "*) ;; *) false ;; esac }

find_kind() {
  kind=launcher
  if among "$name" "$launcher_names" || [ "/proc/$1/exe" -ef /usr/bin/script ]; then return; fi
  case $name in
  python* | pt_main_thread)
    case $(tr '\0' ' ' <"/proc/$1/cmdline") in
    *"-m torch.distributed.run "* | *"-m torch.distributed.launch "*) return ;;
    *"-m accelerate.commands.launch "* | *"-m deepspeed.launcher."*) return ;;
    esac
    ;;
  esac
  kind=shell
  among "$name" 'sh bash dash ash zsh ksh' || [ "/proc/$1/exe" -ef /bin/sh ] || [ "/proc/$1/exe" -ef /bin/bash ] ||
    kind=program
}

scan() {
  all= above_launchers= oldest=
  for pid in /proc/[0-9]*; do
    pid=${pid#/proc/}
    [ "$pid" != $$ ] && is_ours "$pid" && read_stat "$pid" || continue
    find_kind "$pid"
    eval "parent_$pid=$parent session_$pid=$session ignored_$pid=$ignored caught_$pid=$caught kind_$pid=$kind"
    eval "name_$pid=\$name"
    all="$all $pid"
    [ -n "$oldest" ] && [ $((start < first || (start == first && pid < oldest))) = 0 ] || oldest=$pid first=$start
  done
  top=${top:-$oldest}
  for pid in $all; do
    # What the command started stays its own without a parent. Daemons and `kubectl exec` have other sessions.
    among $((parent_$pid)) "$all" || [ $((pid == top || session_$pid != session_$top)) = 1 ] || eval "parent_$pid=$top"
  done
  for pid in $all; do
    eval "[ \$kind_$pid = launcher ]" || continue
    while among "$pid" "$all"; do above_launchers="$above_launchers $pid" pid=$((parent_$pid)); done
  done
}

# Whether the output of $1 is the pipe that $2 has open as descriptor $3.
feeds() {
  set -- "/proc/$1/fd" "/proc/$2/fd/$3"
  [ -p "$2" ] && { [ "$1/1" -ef "$2" ] || [ "$1/2" -ef "$2" ]; }
}

# Whether freezing shell $1 would leave the output of $2 unread, and block the save. `script` freezes with its shell.
takes_output() {
  [ "/proc/$((parent_$1))/exe" -ef /usr/bin/script ] && return
  for each in $2; do
    for fd in 0 3 4 5 6 7 8 9; do feeds "$each" "$1" $fd && ! feeds "$1" "$1" $fd && return; done
  done
  false
}

# A filter such as gzip catches the signal too, and its end would break the pipe.
drop_filters() {
  writers=$savers filters=
  while [ -n "$writers" ]; do
    set -- $writers
    writers=
    for writer in "$@"; do
      for each in $all; do
        if ! among "$each" "$filters" && feeds "$writer" "$each" 0; then filters="$filters $each" writers="$writers $each"; fi
      done
    done
  done
  set -- $savers
  savers=
  for each in "$@"; do among "$each" "$filters" || savers="$savers $each"; done
}

# It takes no trap to catch INT, and bash catches all, such as XCPU, for a trap on EXIT.
has_trap() { [ $((caught_$1 >> bit & 1 && bit != 1 && !(caught_$1 >> 23 & 1))) = 1 ]; }

# Background commands start out ignoring INT and QUIT. Programs often take INT back, and bash always ignores QUIT.
in_background() {
  eval "[ \$kind_$1 = shell ]" && mark=2 || mark=4
  [ $((ignored_$1 & mark && !(ignored_$((parent_$1)) & 2))) = 1 ]
}

# Whether a signal up to TERM waits for $1, which shows only while it is paused.
is_pending() {
  while read -r key mask; do
    [ "$key" != ShdPnd: ] || { [ $((0x${mask#????????????} & 0x7fff)) != 0 ]; return; }
  done <"/proc/$1/status"
}

# Gives the traps a second to signal the paused processes, and does so itself for those that they have not.
await_traps() {
  for tenth in 1 2 3 4 5 6 7 8 9 10; do
    [ -n "$paused" ] && sleep 0.1 || break
    set -- $paused
    paused=
    for pid in "$@"; do
      if is_pending "$pid"; then kill -CONT "$pid"; else paused="$paused $pid"; fi
    done
  done
  for pid in $paused; do kill -"$signal" "$pid" && kill -CONT "$pid"; done
}

# Whether $1 only started its child $2, which is otherwise its helper.
only_started() {
  among "$2" "$above_launchers $frozen" && return
  eval "kind=\$kind_$1"
  case $kind in
  # As after torch.multiprocessing.spawn. One in the background may instead wait for a trap's USR1 or USR2.
  program) [ $((caught_$1 & (1 << bit | (ignored_$1 & 4 ? 1 << 9 | 1 << 11 : 0)))) = 0 ] && eval "[ \"\$name_$1\" = \"\$name_$2\" ]" ;;
  shell)
    # As after `exec > >(tee log)`.
    if feeds "$1" "$2" 0; then return 1; fi
    # A script with a trap passes the signal to its background as it sees fit, but hears nothing during a command.
    has_trap "$1" || return 0
    # A script in between would just die of it.
    if eval "[ \$kind_$2 = shell ]" && ! has_trap "$2"; then
      for each in $all; do [ $((parent_$each == $2 && caught_$each >> bit & 1)) = 0 ] || return 0; done
    fi
    ! in_background "$2"
    ;;
  esac
}

# Adds to $savers the programs at or below $1 that catch the signal. $2 and $3 are $savers and $passed before.
visit() {
  for child in $all; do
    [ $((parent_$child)) = "$1" ] && only_started "$1" "$child" && visit "$child" "$savers" "$passed"
  done
  eval "kind=\$kind_$1"
  if [ "$savers" != "$2" ]; then
    # A script would go on to its next line, or end the container.
    if [ "$kind" = shell ] && ! takes_output "$1" "${savers#"$2"}"; then frozen="$frozen $1" && kill -STOP "$1"; fi
    if [ "$kind" = launcher ]; then launchers="$launchers $1" ranks="$ranks${savers#"$2"}"; fi
  elif [ "$kind" = launcher ] || [ $((caught_$1 >> bit & 1)) = 0 ]; then
    # What is in the background holds up no trap, and may be what the trap is for.
    if [ "$kind" = launcher ] || among "$1" "$frozen" || ! in_background "$1"; then passed="$passed $1"; fi
  elif [ "$kind$signal" != shellINT ] || { [ "$1" = "$top" ] && [ -z "$frozen" ]; }; then
    # A trap runs once the shell's command has ended.
    savers="$savers $1" in_the_way="$in_the_way${passed#"$3"}"
    [ "$kind" = shell ] || return 0
    # It may pass on nothing to those in its background.
    for child in $all; do
      [ $((parent_$child == $1 && caught_$child >> bit & 1)) = 0 ] || feeds "$1" "$child" 0 || paused="$paused $child"
    done
  fi
}

await() {
  for pid in "$@"; do
    while read_stat "$pid"; do
      # A launcher that sees a rank fail ends the others. Until then it must run, as it serves their store.
      if [ -n "$guarded" ]; then
        for each in $ranks; do read_stat "$each" || { kill -STOP $guarded; guarded=; break; }; done
      fi
      if [ -n "$guarded" ]; then sleep 0.01; else sleep 0.1; fi || sleep 1
    done
    if among "$pid" "$ranks"; then kill -STOP $guarded; fi
  done
}

# Those that were passed over, such as a script with a trap, have their turn when the first have ended.
while :; do
  savers= passed= in_the_way= paused= ranks= told= guarded=
  scan
  among "$top" "$all" || exit 0
  visit "$top" '' ''
  drop_filters
  # The kubelet does just that.
  if [ "$signal$savers" = "TERM $top" ] && [ -z "$in_the_way$paused$frozen" ]; then exit 0; fi
  [ -z "$paused" ] || kill -STOP $paused
  for pid in $savers; do kill -"$signal" "$pid" && told="$told $pid" && kill -CONT "$pid"; done
  # These may have been frozen in an earlier turn.
  for pid in $in_the_way; do
    if among "$pid" "$launchers"; then kill -KILL "$pid"; else kill -"$signal" "$pid" && kill -CONT "$pid"; fi
  done
  await_traps
  [ -n "$told" ] || break
  guarded=$launchers
  await $told
done

# Those that have ended meanwhile are not in $all. A launcher would wait for the other hosts.
for pid in $all; do
  if among "$pid" "$frozen"; then kill -TERM "$pid" && kill -CONT "$pid"; fi
done
for pid in $all; do
  if among "$pid" "$launchers"; then kill -KILL "$pid"; fi
done
exit 0
