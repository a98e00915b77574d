// How far a process is set apart from its host.
import { join } from 'node:path';
import { readText } from '../files.ts';
import { capabilitiesIn, hasHostUsers } from '../process/privileges.ts';

export interface Confinement {
  /**
   * `init` shares the mount namespace of PID 1, be that a host's or a container's. A `sandbox` has a namespace of its
   * own over the same root file system, as systemd and `unshare` make. A `container` has its own root as well.
   */
  place: 'init' | 'sandbox' | 'container';
  /** As Ascend's driver understands it. */
  privileged: boolean;
}

interface Mount {
  id: string;
  /** The file system, and the folder of it that is mounted. */
  source: string;
  target: string;
  readOnly: boolean;
}

/** Up to CAP_AUDIT_READ. The driver asks for no later one. */
const ALL_CAPABILITIES = 2n ** 38n - 1n;

/** Undefined when the process has ended, or PID 1 is hidden. */
export function confinementOf(pid: number | 'self', proc = '/proc'): Confinement | undefined {
  const read = (name: string, of: typeof pid = pid): string | null => readText(join(proc, String(of), name));
  // Anyone may read these, unlike ns/mnt, and no two namespaces share a mount's id.
  const [own, init] = [mountsIn(read('mountinfo')), mountsIn(read('mountinfo', 1))];
  if (own.length === 0 || init.length === 0) return undefined;
  const initIds = new Set(init.map(({ id }) => id));
  const sharesRoot = mountAt('/', own)?.source === mountAt('/', init)?.source;
  const capabilities = capabilitiesIn(read('status'), 'CapEff');
  return {
    place: own.some(({ id }) => initIds.has(id)) ? 'init' : sharesRoot ? 'sandbox' : 'container',
    privileged:
      (capabilities & ALL_CAPABILITIES) === ALL_CAPABILITIES &&
      hasHostUsers(read('uid_map')) &&
      !mountAt('/sys/fs/cgroup/memory', own)?.readOnly,
  };
}

function mountsIn(mountinfo: string | null): Mount[] {
  return (mountinfo ?? '').split('\n').flatMap((line) => {
    const [id = '', , device, folder, target = '', options] = line.split(' ');
    if (options === undefined) return [];
    return [{ id, source: `${device} ${folder}`, target, readOnly: options.split(',').includes('ro') }];
  });
}

function mountAt(target: string, mounts: Mount[]): Mount | undefined {
  return mounts.findLast((mount) => mount.target === target);
}
