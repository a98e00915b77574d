import { existsSync, mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Demand, type Logger, quietly } from '@muster/model';
import { attempt } from '../attempt.ts';
import { readText } from '../files.ts';
import { type Hierarchy, unenforcedIn } from './cgroup-mounts.ts';

/** Wrappers, log writers and watchdogs, which a pod at its limits must not starve. */
const HELPERS = 'helpers';
const POD_PREFIX = 'pod-';
const CPU_PERIOD_US = 100_000;
const LEAST_CPU_QUOTA_US = 1000;

/**
 * Gives each pod a cgroup, below one that has been delegated to the agent. With no hierarchies it does nothing.
 * Failures are only logged: a pod that runs unlimited is better than a host that runs none.
 */
export class PodCgroups {
  readonly unenforced: string[];
  readonly #logger: Logger;
  readonly #hierarchies: Hierarchy[];
  readonly #limiting: Hierarchy[];

  constructor(hierarchies: Hierarchy[], logger: Logger) {
    this.#logger = logger;
    this.#hierarchies = hierarchies.filter((each) => attempt(logger, `use ${each.folder}`, () => prepare(each)));
    this.#limiting = this.#hierarchies.filter(({ controllers }) => controllers.length > 0);
    this.unenforced = unenforcedIn(this.#limiting);
  }

  /** The files, one to a line, to which the wrapper and then the command write 0 to enter. */
  procsFilesOf(id: string): { helpers: string; pod: string } {
    const procsFiles = (hierarchies: Hierarchy[], name: string): string =>
      // Moving one thread, which is all that a shell has, skips a lock that can take many milliseconds.
      hierarchies.map(({ folder, version }) => join(folder, name, version === 1 ? 'tasks' : 'cgroup.procs')).join('\n');
    return { helpers: procsFiles(this.#hierarchies, HELPERS), pod: procsFiles(this.#limiting, POD_PREFIX + id) };
  }

  /** Makes the pod's cgroup if need be. A successor's demand is only known from its assignment. */
  limit(id: string, demand: Demand): void {
    for (const hierarchy of this.#limiting) {
      const folder = join(hierarchy.folder, POD_PREFIX + id);
      attempt(this.#logger, 'limit the CPU and memory of a pod', () => {
        if (!existsSync(folder)) mkdirSync(folder);
        for (const [name, value] of limitsOf(hierarchy, demand)) {
          // The files for swap are missing where the kernel does not count it.
          if (!/swap|memsw/.test(name) || existsSync(join(folder, name))) writeFileSync(join(folder, name), value);
        }
      });
    }
  }

  ranOutOfMemory(id: string): boolean {
    return this.#limiting.some(({ folder, version }) => {
      const events = readText(join(folder, POD_PREFIX + id, version === 1 ? 'memory.oom_control' : 'memory.events'));
      return /^oom_kill [1-9]/m.test(events ?? '');
    });
  }

  /** The kernel refuses to remove a cgroup that holds a process, which leaves that one for the next time. */
  removeAllBut(isKept: (id: string) => boolean): void {
    for (const { folder } of this.#limiting) {
      attempt(this.#logger, 'list the cgroups of pods', () => {
        for (const name of readdirSync(folder)) {
          if (!name.startsWith(POD_PREFIX) || isKept(name.slice(POD_PREFIX.length))) continue;
          quietly(() => rmdirSync(join(folder, name)));
        }
      });
    }
  }
}

function prepare({ folder, version, controllers }: Hierarchy): void {
  mkdirSync(join(folder, HELPERS), { recursive: true });
  if (version === 1 || controllers.length === 0) return;
  // A cgroup can pass controllers down only while it holds no process itself.
  for (const pid of readText(join(folder, 'cgroup.procs'))?.match(/\d+/g) ?? []) {
    writeFileSync(join(folder, HELPERS, 'cgroup.procs'), pid);
  }
  writeFileSync(join(folder, 'cgroup.subtree_control'), controllers.map((name) => `+${name}`).join(' '));
}

/** File names and their contents, in the order in which the kernel accepts them. */
function limitsOf({ version, controllers }: Hierarchy, { milliCpu, memoryMiB }: Demand): [string, string][] {
  const limits: [string, string][] = [];
  if (controllers.includes('cpu') && milliCpu > 0) {
    const quotaUs = Math.max(LEAST_CPU_QUOTA_US, (milliCpu * CPU_PERIOD_US) / 1000);
    if (version === 2) limits.push(['cpu.max', `${quotaUs} ${CPU_PERIOD_US}`]);
    else limits.push(['cpu.cfs_period_us', `${CPU_PERIOD_US}`], ['cpu.cfs_quota_us', `${quotaUs}`]);
  }
  if (controllers.includes('memory') && memoryMiB > 0) {
    const size = `${memoryMiB}M`;
    if (version === 2) limits.push(['memory.max', size], ['memory.swap.max', '0']);
    else limits.push(['memory.limit_in_bytes', size], ['memory.memsw.limit_in_bytes', size]);
  }
  return limits;
}
