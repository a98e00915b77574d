import type { PeerNetwork } from '@muster/supervisor';
import type { Lifetime } from './lifetime.ts';
import type { Machine } from './machine.ts';
import type { World } from './world.ts';

type Handlers = Parameters<PeerNetwork['serve']>[1];

const KEY_LENGTH = 43;
/** Now and then an exchange is slow enough for its answer to be stale. */
const SLOW_CHANCE = 0.02;
const SLOW_MS = 3500;
const GIVES_UP_MS = 3000;

/** The network between agents. */
export class Peers {
  readonly #world: World;
  /** Each is a set of machines that reach only each other. */
  readonly #islands = new Set<ReadonlySet<Machine>>();
  readonly #listeners = new Map<string, { machine: Machine; agent: Lifetime; handlers: Handlers }>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Returns how to mend it. */
  isolate(machines: readonly Machine[]): () => void {
    const island = new Set(machines);
    this.#islands.add(island);
    return () => this.#islands.delete(island);
  }

  networkOf(machine: Machine, agent: Lifetime): PeerNetwork {
    const key = machine.name
      .replaceAll(/[^\w-]/g, '_')
      .slice(-KEY_LENGTH)
      .padEnd(KEY_LENGTH, '_');
    const { clock, dice } = this.#world;
    const delayMs = (): number => (dice.chance(SLOW_CHANCE) ? dice.between(1, SLOW_MS) : dice.between(1, 5));
    return {
      port: { port: 1, key },
      serve: (_address, handlers) => this.#listeners.set(key, { machine, agent, handlers }),
      ask: (witness, request, done) => {
        const givesUpAt = clock.now() + GIVES_UP_MS;
        const [thereMs, backMs] = [delayMs(), delayMs()];
        const asked = { host: machine.name, witness: witness.host };
        if (!request.trial) this.#world.emit({ type: 'witnessAsked', ...asked });
        clock.after(thereMs, () => {
          const listener = this.#listeners.get(witness.key);
          if (!listener || !this.#connects(machine, listener.machine)) return;
          listener.agent.run(() => {
            const answer = listener.handlers.knows(key) ? listener.handlers.answer(key, request) : null;
            agent.after(backMs, () => {
              if (clock.now() > givesUpAt || !this.#connects(machine, listener.machine)) return;
              if (!request.trial && answer?.leaseMs) this.#world.emit({ type: 'witnessVouched', ...asked });
              done(answer);
            });
          });
        });
      },
    };
  }

  #connects(a: Machine, b: Machine): boolean {
    return [...this.#islands].every((island) => island.has(a) === island.has(b));
  }
}
