import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { HostCondition, Logger } from '@muster/model';
import type { HostCheck } from '@muster/probes';
import type { Freezer } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readText, replaceFile } from '../files.ts';
import { readBootId, readUptimeMs } from '../process/process-table.ts';

/** One lease for the pods that stop without it, and one for those that freeze. */
export function leasePathsIn(dataDir: string): { stop: string; freeze: string } {
  return { stop: join(dataDir, 'lease'), freeze: join(dataDir, 'freeze-lease') };
}

/** What the watchdogs read. Its lines: the uptime in ms at which the lease ends, the pods that stay frozen, and the boot. */
export class LeaseFile implements Freezer, HostCheck {
  readonly name = 'lease';
  readonly #path: string;
  readonly #logger: Logger;
  readonly #bootId = readBootId();
  /** What it should hold, if a renewal has failed. */
  #unwritten: string | undefined;

  constructor(path: string, logger: Logger) {
    this.#path = path;
    this.#logger = logger;
    // An uptime means nothing after a reboot. And once the disk is full, it is too late to make the file.
    if (this.leftMs() === undefined) this.#write(this.#textOf(0, []));
  }

  leftMs(): number | undefined {
    // The released agent wrote only the first line, for pods that do not outlive a reboot.
    const [until, , bootId = this.#bootId] = readText(this.#path)?.split('\n') ?? [];
    return bootId === this.#bootId && Number(until) > 0 ? Number(until) - readUptimeMs() : undefined;
  }

  renew(leftMs: () => number, stayFrozen: readonly string[] = []): void {
    const text = this.#textOf(Math.floor(readUptimeMs() + leftMs()), stayFrozen);
    this.#unwritten = this.#write(text) ? undefined : text;
  }

  /** Pods that cannot be given their lease would stay frozen for ever, so they have to move. */
  run(): Promise<HostCondition[]> {
    if (this.#unwritten !== undefined && this.#write(this.#unwritten)) this.#unwritten = undefined;
    const message = `${this.#path} cannot be written, which freezes the pods`;
    return Promise.resolve(this.#unwritten === undefined ? [] : [{ name: this.name, severity: 'Failed', message }]);
  }

  #textOf(untilMs: number, stayFrozen: readonly string[]): string {
    return `${untilMs}\n${stayFrozen.join(' ')}\n${this.#bootId}\n`;
  }

  #write(text: string): boolean {
    const write = (): void => {
      try {
        replaceFile(this.#path, text);
      } catch {
        // A full disk has no room for a second file, and is no reason to stop pods.
        writeFileSync(this.#path, text, { flag: 'r+' });
      }
    };
    return attempt(this.#logger, 'renew the lease of pods', write, 'error');
  }
}
