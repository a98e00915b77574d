import type { HostCondition } from '@muster/model';
import * as z from 'zod';
import type { HostCheck, ProbeContext } from '../probe.ts';
import { isLent, managesSwitches, type PortReading, readPorts } from './rdma-devices.ts';
import { loadState, saveState } from './state-file.ts';

/** A port flaps once it has lost its link this often within the window, and until it has then stayed up. */
const FLAP = { drops: 3, windowMs: 1_800_000, steadyMs: 600_000 };

const portSchema = z.object({
  name: z.string(),
  isUp: z.boolean(),
  /** When it last came up or went down. */
  sinceMs: z.number(),
  bestGbps: z.number(),
  /** The latest few. */
  dropsAtMs: z.array(z.number()),
});
type KnownPort = z.infer<typeof portSchema>;

type Trouble = Pick<HostCondition, 'severity' | 'message'>;

/**
 * Watches the InfiniBand and RoCE ports that it has ever seen up; any other is taken to have no cable. No condition
 * is `Failed`, since a switch that restarts takes down a port of every host.
 */
export class RdmaPorts implements HostCheck {
  readonly name = 'rdma';
  readonly #context: ProbeContext;
  readonly #stateFile: string | undefined;
  readonly #known: Map<string, KnownPort>;
  /** The last run's readings. They are not stored, as what a counter gained while no agent ran cannot be dated. */
  #readings = new Map<string, PortReading>();
  /** What `managesSwitches` has said. */
  readonly #managers = new Map<string, boolean>();
  #saved: string;

  /** With `readOnly` it is safe beside the agent that owns the file. */
  constructor(context: ProbeContext, stateFile?: string, { readOnly = false } = {}) {
    this.#context = context;
    this.#stateFile = readOnly ? undefined : stateFile;
    const stored = loadState(stateFile, z.record(z.string(), portSchema));
    this.#known = new Map(Object.entries(stored ?? {}));
    this.#saved = JSON.stringify([...this.#known]);
  }

  get readings(): PortReading[] {
    return [...this.#readings.values()];
  }

  async run(): Promise<HostCondition[]> {
    const { machine, clock } = this.#context;
    const readings = new Map((await readPorts(machine)).map((reading) => [reading.key, reading]));
    for (const key of this.#known.keys()) if (!readings.has(key) && isLent(machine, key)) this.#known.delete(key);
    for (const reading of readings.values())
      if (reading.isUp && !this.#known.has(reading.key)) this.#learn(reading, readings);
    for (const [key, port] of this.#known) this.#update(port, readings.get(key), this.#readings.get(key));
    this.#readings = readings;
    this.#save();

    const conditions: HostCondition[] = [];
    for (const [key, port] of this.#known) {
      const reading = readings.get(key);
      const trouble = troubleOf(port, reading, clock.now());
      if (trouble === null || (reading && (await this.#isManager(reading)))) continue;
      // Another adapter may have taken the name of one that is gone.
      const name = `rdma/${reading?.name ?? key}`;
      conditions.push({ name, ...trouble, releaseId: releaseIdOf(key, port) });
    }
    return conditions;
  }

  /** The port counts as never seen, so it is watched again once it is up, at the rate that it has then. */
  release(releaseId: string): void {
    for (const [key, port] of this.#known) if (releaseIdOf(key, port) === releaseId) this.#known.delete(key);
    this.#save();
  }

  #learn({ key, name }: PortReading, readings: Map<string, PortReading>): void {
    // A new adapter stands for one that is gone: a card was moved, or a virtual machine has new addresses.
    const gone = this.#readings.has(key) ? undefined : [...this.#known.keys()].find((each) => !readings.has(each));
    if (gone !== undefined) this.#known.delete(gone);
    this.#known.set(key, { name, isUp: true, sinceMs: this.#context.clock.now(), bestGbps: 0, dropsAtMs: [] });
  }

  #update(port: KnownPort, reading: PortReading | undefined, last: PortReading | undefined): void {
    const nowMs = this.#context.clock.now();
    const isUp = reading?.isUp ?? false;
    const counted = (reading?.drops ?? 0) - (last?.drops ?? Infinity);
    const drops = port.isUp && !isUp ? 1 : Math.min(Math.max(counted, 0), FLAP.drops);
    if (drops > 0 || isUp !== port.isUp) port.sinceMs = nowMs;
    port.dropsAtMs = [...port.dropsAtMs, ...Array<number>(drops).fill(nowMs)].slice(-FLAP.drops);
    port.isUp = isUp;
    port.name = reading?.name ?? port.name;
    port.bestGbps = Math.max(port.bestGbps, reading?.rateGbps ?? 0);
  }

  async #isManager(reading: PortReading): Promise<boolean> {
    const isManager = this.#managers.get(reading.key) ?? (await managesSwitches(this.#context.machine, reading));
    this.#managers.set(reading.key, isManager);
    return isManager;
  }

  #save(): void {
    const text = JSON.stringify([...this.#known]);
    if (text === this.#saved || this.#stateFile === undefined) return;
    this.#saved = text;
    saveState(this.#stateFile, Object.fromEntries(this.#known), this.#context.logger);
  }
}

function releaseIdOf(key: string, { sinceMs }: KnownPort): string {
  return `${key}@${Math.round(sinceMs)}`;
}

function troubleOf(port: KnownPort, reading: PortReading | undefined, nowMs: number): Trouble | null {
  const { name, sinceMs, bestGbps, dropsAtMs } = port;
  const degraded = (what: string): Trouble => ({ severity: 'Degraded', message: `port ${name} ${what}` });
  const noted = (what: string): Trouble => ({ severity: 'Note', message: `port ${name} ${what}` });
  const advice = 'if that is meant, release the host';
  if (reading === undefined) return degraded(`was up, and its adapter is gone; ${advice}`);
  if (!reading.isUp) return degraded(`was up and is now down (${reading.state}); ${advice}`);

  const lastDropMs = dropsAtMs.at(-1) ?? -Infinity;
  const isFlapping = lastDropMs - (dropsAtMs.at(-FLAP.drops) ?? -Infinity) < FLAP.windowMs;
  if (isFlapping && nowMs - sinceMs < FLAP.steadyMs) return degraded('is flapping: it keeps losing its link');
  const { rateGbps } = reading;
  return rateGbps && rateGbps < bestGbps ? noted(`runs at ${rateGbps} Gb/s, and has run at ${bestGbps}`) : null;
}
