debian containerd runc busybox-static libdevmapper1.02.1
cached docker unpack docker docker.io tini
