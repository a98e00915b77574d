# Login shells for the systemd host, and OpenSSH's stand-in for a security key. They are unpacked, not installed.
cached logins bash -ec 'mkdir "$0" && cd "$0" && apt-get -qq download "$@" && for deb in *.deb; do dpkg -x "$deb" .; done && rm *.deb' \
  "$CACHE/logins" csh tcsh zsh fish fish-common libpcre2-32-0 openssh-tests
