import { createHash } from 'node:crypto';
import { createReadStream, existsSync, realpathSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isSea } from 'node:sea';
import { pipeline } from 'node:stream/promises';
import { MusterError } from '@muster/model';
import type { WorkerConfig } from '@muster/providers/slices';

export const ARCHITECTURES = ['x64', 'arm64'] as const;
export type Architecture = (typeof ARCHITECTURES)[number];

export function agentBinaryName(arch: Architecture): string {
  return `muster-agent-${arch}`;
}

/** The folder of agent binaries that new machines are given: `muster-agent-ARCH`, or `muster-agent` for this machine's. */
export class AgentBinaries {
  readonly #dir: string;
  readonly #sums = new Map<Architecture, { version: string; sum: Promise<string> }>();

  /** By default, where `npm run package` puts them in relation to this program. */
  constructor(dir: string | undefined) {
    this.#dir =
      dir ?? (isSea() ? dirname(process.execPath) : join(dirname(realpathSync(process.argv[1] ?? '.')), 'bin'));
  }

  fileOf(arch: Architecture): string | undefined {
    const names = [agentBinaryName(arch), ...(arch === process.arch ? ['muster-agent'] : [])];
    return names.map((name) => join(this.#dir, name)).find((file) => existsSync(file));
  }

  async sums(): Promise<WorkerConfig['agentSums']> {
    const sums: Partial<Record<Architecture, string>> = {};
    for (const arch of ARCHITECTURES) {
      const file = this.fileOf(arch);
      if (file !== undefined) sums[arch] = await this.#sumOf(arch, file);
    }
    if (Object.keys(sums).length > 0) return sums;
    throw new MusterError(
      'invalid',
      `${this.#dir} has no muster-agent binary to give to new machines; put one there, or name a folder with --agent-binaries`,
    );
  }

  #sumOf(arch: Architecture, file: string): Promise<string> {
    const { ino, size, ctimeMs } = statSync(file);
    const version = `${ino} ${size} ${ctimeMs}`;
    const known = this.#sums.get(arch);
    if (known?.version === version) return known.sum;
    const hash = createHash('sha256');
    const sum = pipeline(createReadStream(file), hash).then(() => hash.digest('hex'));
    this.#sums.set(arch, { version, sum });
    return sum;
  }
}
