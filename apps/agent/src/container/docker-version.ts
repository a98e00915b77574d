// What differs between versions of Docker. Everything else is spelled so that all of them take it.
import { MusterError } from '@muster/model';

const OLDEST = '18.09';

/** A build without a number, such as `dev`, is taken for a recent one. */
export function isBefore(version: string, other: string): boolean {
  return version !== '' && version.localeCompare(other, 'en', { numeric: true }) < 0;
}

export function requireRecent(part: 'command' | 'daemon', version: string): string {
  if (!isBefore(version, OLDEST)) return version;
  throw new MusterError('unavailable', `its ${part} is version ${version}, and pods need ${OLDEST} or later`);
}

/** An older Docker gets GPUs from a runtime named `nvidia`. */
export function takesGpusFlag(version: string): boolean {
  return !isBefore(version, '19.03');
}

/** An older daemon's own filter refuses clone3 with EPERM, on which glibc 2.34 and later can start no thread. */
export function knowsClone3(daemonVersion: string): boolean {
  return !isBefore(daemonVersion, '20.10.10');
}

const CLONE_NEWUSER = 0x1000_0000;

/**
 * Stands in for such a daemon's filter. It lists what to refuse, as an old runc drops the names that it does not know, and so
 * could not be told to allow clone3. These are the calls that need no capability, or only those of a new user namespace.
 */
export const SYSCALL_FILTER = {
  defaultAction: 'SCMP_ACT_ALLOW',
  archMap: [
    { architecture: 'SCMP_ARCH_X86_64', subArchitectures: ['SCMP_ARCH_X86', 'SCMP_ARCH_X32'] },
    { architecture: 'SCMP_ARCH_AARCH64', subArchitectures: ['SCMP_ARCH_ARM'] },
  ],
  syscalls: [
    {
      action: 'SCMP_ACT_ERRNO',
      names: [
        ...['unshare', 'setns', 'mount', 'umount', 'umount2', 'pivot_root', 'open_by_handle_at'],
        ...['fsopen', 'fsconfig', 'fsmount', 'fspick', 'move_mount', 'open_tree', 'mount_setattr'],
        ...['add_key', 'keyctl', 'request_key', 'bpf', 'perf_event_open', 'userfaultfd', 'kcmp', 'syslog'],
        ...['io_uring_setup', 'io_uring_enter', 'io_uring_register', 'uselib', '_sysctl', 'sysfs', 'ustat'],
      ],
    },
    {
      action: 'SCMP_ACT_ERRNO',
      names: ['clone'],
      args: [{ index: 0, op: 'SCMP_CMP_MASKED_EQ', value: CLONE_NEWUSER, valueTwo: CLONE_NEWUSER }],
    },
    // Without a tracer this gives ENOSYS, and glibc goes back to clone.
    { action: 'SCMP_ACT_TRACE', names: ['clone3'] },
  ],
};
