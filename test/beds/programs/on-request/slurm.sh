unpack_slurm() {
  unpack slurm "$@"
  ln -s slurmstepd-wlm "$CACHE/slurm/usr/sbin/slurmstepd"
}
cached slurm unpack_slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libmunge2 libhwloc15 liblua5.1-0
