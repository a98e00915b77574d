// Whether pods can open the chips, and whether their limits are enforced.
import { execFileSync } from 'node:child_process';
import { type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import type { ChipFacts } from '@muster/model';
import type { Finding } from '@muster/probes';
import { deviceFilesOf, networkDeviceFiles } from '../device-files.ts';
import { findHierarchies, unenforcedIn } from '../process/cgroup-mounts.ts';
import { asUser, isRoot, type PodUser, PodUsers } from '../process/pod-user.ts';
import { findTools, type Tools } from '../process/tools.ts';

/** Asks for permission without opening: opening a chip can take it from a pod. */
const LIST_DENIED = 'for file; do [ -r "$file" ] && [ -w "$file" ] || echo "$file"; done';

export function examinePodUser(name: string | undefined, vendor: ChipFacts['vendor'] | null, root: string): Finding[] {
  const tools = findTools(process.env.PATH);
  const user = new PodUsers(tools).resolve(name);
  const who = name ?? "the agent's own user";
  const files = vendor === null ? [] : deviceFilesOf(vendor, root);
  const denial = denialOf(files, user, tools);
  if (denial !== null) return [{ status: 'problem', text: `${who} ${denial}` }];
  const found: Finding[] = [
    vendor !== null && files.length === 0
      ? { status: 'warning', text: `pods run as ${who}, but ${join(root, 'dev')} has no device files to check` }
      : { status: 'ok', text: `pods run as ${who}${files.length > 0 ? ', who can open every chip' : ''}` },
  ];
  const network = networkDeviceFiles(root);
  const networkDenial = denialOf(network, user, tools);
  if (networkDenial !== null) {
    found.push({ status: 'warning', text: `pods cannot use RDMA, as ${who} ${networkDenial}` });
  }
  const shared = isRoot(null) ? [...files, ...(networkDenial === null ? network : [])] : [];
  const closed = shared.filter((file) => !isOpenToNamespaces(statSync(file)));
  if (closed.length === 0) return found;
  const text = `namespaces' own users cannot open ${closed.join(', ')}; let a group other than root read and write them, with a udev rule`;
  return [...found, { status: 'warning', text }];
}

/** Which of the files the user cannot open, and what to do about it. Null if there is none. */
function denialOf(files: string[], user: PodUser | null, tools: Tools): string | null {
  const [program = '', ...args] = [...asUser(user), tools.sh, '-c', LIST_DENIED, 'sh', ...files];
  const output = execFileSync(program, args, { env: { PATH: tools.path }, cwd: '/', encoding: 'utf8' });
  const denied = output.split('\n').filter(Boolean);
  if (denied[0] === undefined) return null;
  const group = execFileSync('stat', ['-c', '%G', denied[0]], { env: { PATH: tools.path }, encoding: 'utf8' }).trim();
  const advice =
    group === 'root' || (statSync(denied[0]).mode & 0o060) !== 0o060
      ? 'let one of its groups read and write them, with a udev rule'
      : `add it to the group ${group}`;
  return `cannot open ${denied.join(', ')}; ${advice}`;
}

function isOpenToNamespaces({ mode, gid }: Stats): boolean {
  return (mode & 0o006) === 0o006 || ((mode & 0o060) === 0o060 && gid !== 0);
}

export function examineLimits(cgroup: string | undefined): Finding[] {
  if (cgroup === undefined) {
    const text = "pods' cpu and memory are not enforced without --pod-cgroup, which `install` sets";
    return [{ status: 'warning', text }];
  }
  const unenforced = unenforcedIn(findHierarchies(cgroup));
  if (unenforced.length === 0) return [{ status: 'ok', text: `pods' cpu and memory are enforced in ${cgroup}` }];
  const text = `not delegated to this user in ${cgroup}, so not enforced: ${unenforced.join(' and ')}`;
  return [{ status: 'warning', text }];
}
