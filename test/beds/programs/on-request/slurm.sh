# Unpacked, not installed, so that no service starts.
unpack_slurm() {
  mkdir -p "$CACHE/slurm"
  apt-get -o DPkg::Lock::Timeout=300 -qq update || true
  (cd "$CACHE/slurm" && apt-get -qq download "$@" && for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done)
  ln -s slurmstepd-wlm "$CACHE/slurm/usr/sbin/slurmstepd"
}
cached slurm unpack_slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 libhwloc15 liblua5.1-0
