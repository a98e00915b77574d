# Prints what Muster needs to know about this machine. A login script may print other lines.
fact() { printf 'muster-fact %s=%s\n' "$1" "$2"; }
fact input "$(head -n 1)"
fact system "$(uname -s)"
fact machine "$(uname -m)"
fact libc "$(getconf GNU_LIBC_VERSION 2>/dev/null || ldd --version 2>&1 | head -n 1)"
fact bits "$(getconf LONG_BIT 2>/dev/null)"
fact hostname "$(uname -n)"
fact uid "$(id -u)"
fact systemd "$(test -d /run/systemd/system && echo yes)"
fact bootId "$(cat /proc/sys/kernel/random/boot_id)"
fact agentSum "$(sha256sum /usr/local/bin/muster-agent 2>/dev/null | cut -d ' ' -f 1)"
settings=/etc/systemd/system/muster-agent.service.d/10-install.conf
fact installed "$(test -f $settings && echo yes)"
fact agentName "$(sed -n 's/.* "--name=\([^"]*\)".*/\1/p' $settings 2>/dev/null)"
