import { setTimeout as sleep } from 'node:timers/promises';
import { type ControlPlane, findHost } from '@muster/api';
import { timeOf } from '@muster/fleet';
import { chipKeyOf, type HostReadings } from '@muster/model';

const FRESH_MS = 10_000;
const WAIT_MS = 1500;
const ASKED_AT_ONCE = 64;

export async function readingsOf(
  { engine, agents }: ControlPlane,
  name: string,
  history: boolean,
): Promise<HostReadings> {
  const ids = new Map(findHost(engine.fleet, name).chips.map((chip) => [chipKeyOf(chip), chip.id]));
  const chips = (await agents.readMeasurements(name, history)).flatMap((series) => {
    const id = ids.get(chipKeyOf(series));
    return id === undefined ? [] : [{ id, points: series.points }];
  });
  return { name, at: timeOf(Date.now()), chips };
}

/** Every host's latest readings. Agents are asked only while someone looks, and once for all who do. */
export class LatestReadings {
  readonly #plane: ControlPlane;
  readonly #byHost = new Map<string, HostReadings>();
  #round: Promise<void> | undefined;
  #roundEndedAt = -Infinity;

  constructor(plane: ControlPlane) {
    this.#plane = plane;
  }

  /** In a large fleet a round outlasts the wait, and the rest come with a later call. */
  async get(): Promise<HostReadings[]> {
    if (performance.now() - this.#roundEndedAt > FRESH_MS) this.#round ??= this.#askAll();
    await Promise.race([this.#round, sleep(WAIT_MS, undefined, { ref: false })]);
    return [...this.#byHost.values()];
  }

  async #askAll(): Promise<void> {
    const { hosts } = this.#plane.engine.fleet;
    for (const name of this.#byHost.keys()) if (hosts.get(name)?.state !== 'Ready') this.#byHost.delete(name);
    const names = [...hosts.values()].filter(({ state }) => state === 'Ready').map(({ id }) => id);
    const askInTurn = async (): Promise<void> => {
      for (let name = names.pop(); name !== undefined; name = names.pop()) {
        const readings = await readingsOf(this.#plane, name, false).catch(() => undefined);
        if (readings) this.#byHost.set(name, readings);
        else this.#byHost.delete(name);
      }
    };
    await Promise.all(Array.from({ length: ASKED_AT_ONCE }, askInTurn));
    this.#round = undefined;
    this.#roundEndedAt = performance.now();
  }
}
