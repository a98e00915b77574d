# Run as root with the agent's SHA-256, "upload" or "keep", and the flags of `muster-agent install`.
# Its input is a line with the join token, which is thus on no command line, and then the binary.
set -eu
sum=$1 upload=$2
shift 2
IFS= read -r token
installed=/usr/local/bin/muster-agent
agent=$installed

# Hardened hosts forbid running programs from /tmp.
[ -d /usr/local/bin ] || install -d /usr/local/bin
work=$(mktemp -d /usr/local/bin/.muster.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM PIPE

if [ "$upload" = upload ]; then
  agent=$work/muster-agent
  cat >"$agent"
  if [ "$(sha256sum <"$agent")" != "$sum  -" ]; then
    echo 'the agent was damaged on its way' >&2
    exit 1
  fi
  chmod 755 "$agent"
fi

if [ $# -gt 0 ]; then
  printf '%s\n' "$token" | "$agent" install --join-token-file - "$@"
else
  # An upgrade. A host without an agent would soon be lost, and its work moved.
  ln "$installed" "$work/previous"
  running=$(systemctl show --property=MainPID muster-agent)
  if ! "$agent" install; then
    # After a refusal, a restart would do the very harm that was refused.
    if [ "$installed" -ef "$work/previous" ] && [ "$(systemctl show --property=MainPID muster-agent)" = "$running" ]; then
      exit 1
    fi
    "$work/previous" install >/dev/null && echo 'the previous agent is running again' >&2
    exit 1
  fi
fi
