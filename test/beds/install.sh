#!/usr/bin/env bash
# Installs what the test beds run: test/beds/install.sh [BED...]. Needs root, apt and micromamba, and is safe to repeat.
# Each bed has a script in programs/, which may use CACHE and the functions below. Those in programs/on-request/, which
# only benchmarks run, are installed only when they are named.
set -euo pipefail
cd "$(dirname "$0")/programs"

CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/muster"
mkdir -p "$CACHE"

# debian PACKAGE...
debian() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ] || return 0
  apt-get -o DPkg::Lock::Timeout=300 -qq update || true
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq install -y --no-install-recommends "$@"
}

# cached NAME COMMAND...: runs the command, which fills $CACHE/NAME, unless that same command already has.
cached() {
  local folder="$CACHE/$1"
  shift
  [ "$(cat "$folder/.made-by" 2>/dev/null)" != "$*" ] || return 0
  rm -rf --one-file-system "$folder"
  "$@"
  echo "$*" >"$folder/.made-by"
}

# unpack NAME PACKAGE...: puts Debian's files in $CACHE/NAME. Nothing is installed, so no service starts.
unpack() {
  mkdir -p "$CACHE/$1"
  apt-get -o DPkg::Lock::Timeout=300 -qq update || true
  (cd "$CACHE/$1" && apt-get -qq download "${@:2}" && for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done)
}

# conda_forge NAME SPEC...: the programs are then in $CACHE/NAME/bin.
conda_forge() {
  cached "$1" micromamba create --yes --quiet --prefix "$CACHE/$1" --channel conda-forge "${@:2}"
}

[ $# -gt 0 ] || set -- *.sh
for bed; do
  script=${bed%.sh}.sh
  [ -e "$script" ] || script=on-request/$script
  [ -e "$script" ] || { echo "there is no bed named $bed" >&2 && exit 1; }
  source "./$script"
done
