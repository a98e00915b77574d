# Makes this machine a Muster host. The cloud runs it as root on every boot. Its settings are above.
set -eu

reason='the script ended early'
work=
finish() {
  status=$?
  [ -z "$work" ] || rm -rf "$work"
  if [ "$status" -eq 0 ]; then say 'Bootstrap complete'; else say "ERROR: $reason"; fi
}
say() { printf '[muster-init] %s\n' "$1"; }
trap finish EXIT
trap 'exit 1' HUP INT TERM
say 'Starting bootstrap'

reason='cannot make a temporary folder'
# Hardened images forbid running programs from /tmp.
work=$(mktemp -d "${TMPDIR:-/var/tmp}/muster.XXXXXX")

machine=$(uname -m)
reason="the coordinator has no agent binary for $machine"
case $machine in
  x86_64) arch=x64 sum=$sum_x64 ;;
  aarch64) arch=arm64 sum=$sum_arm64 ;;
  *) sum= ;;
esac
[ -n "$sum" ]

has_sum() { [ "$(sha256sum <"$1")" = "$sum  -" ]; }
agent=$(command -v muster-agent || true)
if [ -z "$agent" ] || ! has_sum "$agent"; then
  agent=$work/muster-agent
  reason="cannot download the agent from $coordinator"
  # In a file, so that the token is not on a command line.
  printf 'Authorization: Bearer %s\n' "$join_token" >"$work/headers"
  set --
  if [ -n "$ca_certificate" ]; then
    printf '%s\n' "$ca_certificate" >"$work/ca.pem"
    set -- --cacert "$work/ca.pem"
  fi
  # The coordinator may be restarting. Only its refusal, 22, or a wrong certificate, 60, is final.
  give_up_at=$(($(date +%s) + 240))
  until curl --fail --silent --show-error --globoff --connect-timeout 20 --max-time 600 --retry 3 \
    --header "@$work/headers" "$@" --output "$agent" --url "$binaries_url/$arch"; do
    case $? in 22 | 60) exit 1 ;; esac
    [ "$(date +%s)" -lt "$give_up_at" ]
    sleep 1
  done
  reason='the agent that was downloaded has the wrong checksum'
  has_sum "$agent"
  chmod 755 "$agent"
fi

# The engine then asks gcloud for a new token at each pull.
use_gcloud_logins() { gcloud auth configure-docker "$registries" --quiet; }
registries=gcr.io,us-docker.pkg.dev,europe-docker.pkg.dev,asia-docker.pkg.dev${region:+,$region-docker.pkg.dev}
case ${image%%/*} in *.pkg.dev | *.gcr.io) registries=$registries,${image%%/*} ;; esac

engine=$(command -v docker || command -v podman || true)
if [ -n "$engine" ]; then
  # On the TPU images gcloud is a snap, which appears some time into the first boot.
  PATH=$PATH:/snap/bin
  if command -v snap >/dev/null; then timeout 120 snap wait system seed.loaded || true; fi
  use_gcloud_logins || true
fi

if [ -n "$image" ]; then
  reason='neither Docker nor Podman is installed, so the image cannot be pulled'
  [ -n "$engine" ]
  reason="Docker pull failed for $image"
  # The daemon, the snap and a new account's rights may each be late. The pauses add up to three minutes.
  pause=0
  until "$engine" pull -- "$image"; do
    pause=$((pause + 1))
    [ "$pause" -lt 20 ]
    say "the pull failed; trying again in $pause s"
    sleep "$pause"
    use_gcloud_logins || true
  done
fi

reason='muster-agent install failed'
set -- "--coordinator=$coordinator" "--gcp-slice=$slice" "--gcp-metadata-url=$metadata_url"
[ -z "$data_dir" ] || set -- "$@" "--data-dir=$data_dir"
case $coordinator in http:*) set -- "$@" --allow-plain-http ;; esac
printf '%s\n' "$join_token" | "$agent" install --join-token-file - "$@"
