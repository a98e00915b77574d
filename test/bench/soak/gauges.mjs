// What the soak samples, and the rule for "levels off".
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { until } from '../../support/cluster.mjs';
import { memoryOf } from '../../support/memory.mjs';

const MIB = 2 ** 20;
export const GROWTH_ALLOWED = 0.05;

/** Runs `use` with an environment under which the Node programs that it starts can be weighed. */
export async function withWeighing(use) {
  const { env } = process;
  const options = env.NODE_OPTIONS ?? '';
  env.SOAK_WEIGHTS = fs.mkdtempSync(join(tmpdir(), 'muster-soak-'));
  env.NODE_OPTIONS = `${options} --expose-gc --require "${fileURLToPath(new URL('weigh.cjs', import.meta.url))}"`;
  try {
    return await use();
  } finally {
    env.NODE_OPTIONS = options;
    fs.rmSync(env.SOAK_WEIGHTS, { recursive: true });
  }
}

async function liveMiB(child) {
  const file = join(process.env.SOAK_WEIGHTS, String(child.pid));
  fs.writeFileSync(file, '');
  child.kill('SIGUSR2');
  return (await until('a program to weigh its heap', () => Number(fs.readFileSync(file, 'utf8')))) / MIB;
}

const residentMiB = (child) => memoryOf(child).rssMiB;
const descriptors = ({ pid }) => fs.readdirSync(`/proc/${pid}/fd`).length;

async function folderMiB(folder) {
  // It complains of a file that is deleted as it looks, and counts the rest.
  const { stdout } = await promisify(execFile)('du', ['-sk', folder]).catch((error) => error);
  return parseInt(stdout) / 1024;
}

/** `noise` is the least growth that counts, for figures so small that a few percent of them is chance. */
export function gaugesOf({ coordinator, dataDir }, agent) {
  const ofProgram = (who, child) => [
    { what: `${who} RSS`, unit: 'MiB', noise: 0, read: () => residentMiB(child) },
    { what: `${who} live heap`, unit: 'MiB', noise: 0, read: () => liveMiB(child) },
    { what: `${who} files`, unit: 'open', noise: 4, read: () => descriptors(child) },
  ];
  const databaseMiB = () =>
    ['muster.db', 'muster.db-wal'].reduce((sum, name) => sum + fs.statSync(join(dataDir, name)).size / MIB, 0);
  return [
    ...ofProgram('coordinator', coordinator),
    { what: 'database and WAL', unit: 'MiB', noise: 0, read: databaseMiB },
    ...ofProgram('agent', agent.process),
    { what: 'agent data folder', unit: 'MiB', noise: 0, read: () => folderMiB(agent.dataDir) },
  ];
}

export function thirdsOf(series) {
  return [0, 1, 2].map((at) => series.slice((series.length * at) / 3, (series.length * (at + 1)) / 3));
}

export function judge({ what, unit, noise }, series) {
  const [first, middle, last] = thirdsOf(series).map((third) => third.toSorted((a, b) => a - b)[third.length >> 1]);
  const medians = [first, middle, last].map((median) => median.toFixed(1)).join(', ');
  return {
    what: `${what}, by thirds`,
    result: `${medians} ${unit} (${last < middle ? '' : '+'}${((last / middle - 1) * 100).toFixed(1)}%)`,
    target: { text: 'levels off', met: last - middle <= Math.max(noise, middle * GROWTH_ALLOWED) },
  };
}
