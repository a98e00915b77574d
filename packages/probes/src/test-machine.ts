// A folder that stands in for a host: its /sys, /dev and /proc, and the vendors' tools on PATH. For one test.
import { appendFileSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { type ChipReading, type Clock, systemClock } from '@muster/model';
import { onTestFinished, vi } from 'vitest';
import { textOf } from './files.ts';
import { realMachine } from './machine.ts';
import type { News, Probe, ProbeContext } from './probe.ts';

export const patience = (): AbortSignal => AbortSignal.timeout(20_000);

export function until(condition: () => unknown): Promise<unknown> {
  return vi.waitUntil(condition, { timeout: 20_000, interval: 5 });
}

export class TestMachine implements ProbeContext {
  readonly root = mkdtempSync(join(tmpdir(), 'muster-machine-'));
  readonly machine = realMachine(this.root);
  readonly warnings: string[] = [];
  readonly logger = {
    info() {},
    error() {},
    warn: (fields: object, message: string) => void this.warnings.push(`${message} ${JSON.stringify(fields)}`),
  };
  /** Added to the real time, which timers go on following. */
  skippedMs = 0;
  readonly clock: Clock = { ...systemClock, now: () => systemClock.now() + this.skippedMs };
  timeoutMs = 20_000;
  #sequence = 0;

  constructor() {
    vi.stubEnv('PATH', `${this.path('bin')}${delimiter}${process.env.PATH}`);
    this.write('proc/sys/kernel/random/boot_id', 'first-boot\n');
    this.write('dev/kmsg', '');
    onTestFinished(() => {
      vi.unstubAllEnvs();
      rmSync(this.root, { recursive: true, maxRetries: 5 });
    });
  }

  path(name: string): string {
    return join(this.root, name);
  }

  write(name: string, text: string, mode = 0o644): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path('draft'), text, { mode });
    renameSync(this.path('draft'), this.path(name));
  }

  link(name: string, target: string): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    symlinkSync(target, this.path(name));
  }

  remove(name: string): void {
    rmSync(this.path(name), { recursive: true });
  }

  lines(name: string): string[] {
    return textOf(this.path(name))?.split('\n') ?? [];
  }

  /** The script runs in the root folder, after its arguments are added to `NAME.calls` there. */
  tool(name: string, script: string): void {
    this.write(`bin/${name}`, `#!/bin/sh\ncd '${this.root}'\necho "$*" >> ${name}.calls\n${script}\n`, 0o755);
  }

  kernelSays(...lines: string[]): void {
    for (const line of lines)
      appendFileSync(this.path('dev/kmsg'), `3,${this.#sequence++},1000,-;${line}\n SUBSYSTEM=pci\n`);
  }

  pciDevice(address: string, ids: Record<string, string>): void {
    for (const [name, id] of Object.entries(ids)) this.write(`sys/bus/pci/devices/${address}/${name}`, `${id}\n`);
  }

  /** A TPU of a generation that uses VFIO. */
  vfioTpu(address: string, device: string, group: number): void {
    this.pciDevice(address, { vendor: '0x1ae0', device });
    this.link(`sys/bus/pci/devices/${address}/iommu_group`, `../../../kernel/iommu_groups/${group}`);
    this.write(`dev/vfio/${group}`, '');
  }
}

/** A subscribed probe, with the latest that it has said. */
export class Followed {
  chips: ChipReading[] = [];
  events: NonNullable<News['events']> = [];
  hints = 0;
  readonly stop: () => void;
  readonly #probe: Probe;

  constructor(probe: Probe) {
    this.#probe = probe;
    const stop = probe.subscribe?.(
      () => this.hints++,
      (news) => Object.assign(this, news),
    );
    this.stop = () => stop?.();
    onTestFinished(async () => {
      this.stop();
      await probe.settle?.();
    });
  }

  async read(signal = patience()): Promise<ChipReading[]> {
    return (this.chips = await this.#probe.read(signal));
  }

  /** A reading once its side queries have ended. */
  async readFully(): Promise<ChipReading[]> {
    await this.read();
    await this.#probe.settle?.();
    return this.chips;
  }
}

/** What `npu-smi info` prints for one chip on each of these cards. */
export function ascendTable(healthByCard: Record<number, string>, model = '910B3'): string {
  const rule = '+------------+--------+';
  const rows = Object.entries(healthByCard).flatMap(([card, health]) => [
    `| ${card}  ${model} | ${health} |`,
    '| 0 | NA |',
    rule,
  ]);
  return [rule, '| NPU  Name | Health |', '| Chip | Bus-Id |', rule, ...rows, ''].join('\n');
}
