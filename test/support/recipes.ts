// Runs the commands of docs/recipes.md as they are written. MUSTER_TEST_PYTHON names an interpreter with the frameworks.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { type Cluster, ROOT, until } from './cluster.mjs';
import { startFleet } from './fixture.ts';

export const python = process.env.MUSTER_TEST_PYTHON;
/** Four processes that import a framework at once are slow on a busy machine. */
export const PATIENCE_MS = 240_000;

/** Nothing may leave the machine. */
const OFFLINE = { HF_HUB_OFFLINE: 1, HF_HUB_DISABLE_TELEMETRY: 1, JAX_PLATFORMS: 'cpu', NO_GCE_CHECK: 'true' };

/** The arguments of each `muster run` on the page, as a shell splits them, by the job's name. */
export const recipes = new Map(
  [...readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8').matchAll(/^```sh\nmuster run ([^`]+)```$/gm)].map(
    ([, text]) => {
      const words = execFileSync('sh', ['-c', `printf '%s\\0' ${text}`], { encoding: 'utf8' }).split('\0');
      return [words[words.indexOf('--name') + 1], words.slice(0, -1)];
    },
  ),
);

export async function startHosts(model: string, names: string[]): Promise<Cluster> {
  const { cluster } = await startFleet();
  const env = { PATH: `${dirname(python)}:${process.env.PATH}` };
  await Promise.all(names.map((name) => cluster.addHost(name, { args: ['--simulate', `${model}:2`], env })));
  return cluster;
}

/** Only `/shared` is replaced. `env` and `flags` are added. */
export async function submit(cluster: Cluster, name: string, env: object, flags: string[] = []): Promise<void> {
  const words = recipes.get(name).map((word) => word.replace('/shared/', `${cluster.dir}/`));
  const uploadAt = words.indexOf('--upload') + 1;
  words[uploadAt] = join(ROOT, words[uploadAt]);
  const variables = Object.entries({ ...OFFLINE, ...env }).flatMap(([key, value]) => ['--env', `${key}=${value}`]);
  const { code, stderr } = await cluster.muster(['run', '--detach', ...variables, ...flags, ...words]);
  expect(code, stderr).toBe(0);
}

export interface Attempt {
  pods: { name: string; host: string; chips: number[] }[];
  log: () => Promise<string>;
}

export async function attemptOf(cluster: Cluster, name: string, attempt: number): Promise<Attempt> {
  const pods = await until(
    `attempt ${attempt} of ${name}`,
    async () => {
      const { status } = await cluster.get('jobs', name);
      const placed = status.pods.filter((pod) => pod.attempt === attempt);
      return placed.length === 2 && placed;
    },
    PATIENCE_MS,
  );
  return { pods, log: async () => (await Promise.all(pods.map((pod) => cluster.podLog(pod.name)))).join('') };
}

/** The steps that a rank has printed, in order. */
export function stepsIn(log: string, rank: number): number[] {
  return [...log.matchAll(new RegExp(`rank ${rank} step (\\d+) loss`, 'g'))].map(([, step]) => Number(step));
}

/** Waits until rank 0 has printed a step that is at least this. */
export async function reachStep({ log }: Attempt, step: number): Promise<void> {
  const probe = async () => {
    const text = await log();
    if (stepsIn(text, 0).at(-1) >= step) return true;
    await new Promise((resolve) => setTimeout(resolve, 100));
    throw new Error(`the log ends with ${text.slice(-3000)}`);
  };
  await until(`step ${step}`, probe, PATIENCE_MS);
}

/** Waits for the job to succeed in this attempt as one world, and returns the checksum that all its ranks agree on. */
export async function finish(cluster: Cluster, name: string, attempt: number, size: number): Promise<string> {
  const { log } = await attemptOf(cluster, name, attempt);
  const hasEnded = async () => {
    await new Promise((resolve) => setTimeout(resolve, 200));
    const { status } = await cluster.get('jobs', name);
    if (['Succeeded', 'Failed'].includes(status.phase) || status.attempt > attempt) return status;
    throw new Error(`the log ends with ${(await log()).slice(-3000)}`);
  };
  const status = await until(`${name} to end`, hasEnded, PATIENCE_MS);
  const text = await log();
  expect(status, text).toMatchObject({ phase: 'Succeeded', attempt, retriesLeft: 3 });
  const ranks = [...Array(size).keys()];
  const checksum = /with checksum (\w+)/.exec(text)?.[1];
  for (const rank of ranks) {
    expect(text).toContain(`rank ${rank} is in a world of [${ranks.join(', ')}]`);
    expect(text).toMatch(new RegExp(`rank ${rank} finished at step \\d+ with checksum ${checksum}`));
  }
  return checksum;
}

/** The trainer on a host's second chip, and not its DataLoader workers. */
export function trainerOn(cluster: Cluster, host: string): number {
  const found = readdirSync('/proc').flatMap((pid) => {
    try {
      const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, 'latin1');
      const env = read('environ').split('\0');
      const isOurs = env.some((entry) => entry.startsWith(`CHECKPOINT_DIR=${cluster.dir}/`));
      const isTrainer = isOurs && env.includes('LOCAL_RANK=1') && /^[^\0]*python/.test(read('cmdline'));
      if (!isTrainer || !env.includes(`MUSTER_HOST=${host}`)) return [];
      const fields = read('stat').split(') ')[1].split(' ');
      return [{ pid: Number(pid), startTicks: Number(fields[19]) }];
    } catch {
      return [];
    }
  });
  expect(found).not.toEqual([]);
  return found.sort((a, b) => a.startTicks - b.startTicks)[0].pid;
}
