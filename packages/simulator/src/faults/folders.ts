// What goes wrong with the agents' data folders.
import { type AgentHome, PROTOCOL_VERSION } from '@muster/model';
import type { Serving } from '../world/coordinator.ts';
import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';
import { type Fault, instant, type Mend } from './fault.ts';

const LONGEST_RETRY_MS = 2000;
/** Beside the original, in a container on its machine, and on another machine from an image of its disk. */
const COPIES: readonly [Partial<AgentHome>, ...Partial<AgentHome>[]] = [
  { folderId: 'copy', path: '/copy', copyOf: '/data' },
  { folderId: 'copy', pidNamespace: 'container' },
  { hardware: ['another machine'], bootId: 'another boot' },
];

export const CLONED_FOLDER: Fault = { name: 'cloned folder', weight: 1, lastsMs: [1000, 40_000], inject: cloneFolder };
export const LOST_RECORDS: Fault = {
  name: 'lost pod records',
  weight: 0.5,
  lastsMs: [50, 20_000],
  inject: loseRecords,
};

function cloneFolder({ clock, dice, coordinator }: World, machine: Machine): Mend {
  const home = { ...machine.home, ...dice.pick(COPIES) };
  let wasHeard = false;
  let cancel = clock.after(1, dial);

  function dial(): void {
    const { serving } = coordinator;
    serving?.lifetime.run(() => greet(serving));
    cancel = clock.after(dice.between(1, LONGEST_RETRY_MS), dial);
  }

  function greet({ plane }: Serving): void {
    const { hosts, holdersByHost } = plane.engine.fleet;
    const host = hosts.get(machine.name);
    // A host that is new, or lost and empty, goes to whichever agent comes first.
    const isEmpty = holdersByHost.get(machine.name).every(({ state }) => state === 'ended');
    if (!host?.home || (host.state === 'Lost' && isEmpty)) return;
    // So does one that has rebooted, and a copy on its machine does not outlive that boot.
    const isOnItsMachine = home.hardware === machine.home.hardware;
    if (isOnItsMachine && [host.home, machine.home].some(({ bootId }) => bootId !== home.bootId)) return;
    wasHeard = true;
    const session = plane.agents.connect(machine.name, { send: () => {}, close: () => {} });
    const chips = { chips: null, error: null, askedAt: null };
    session.receive({ v: PROTOCOL_VERSION, type: 'hello', host: machine.facts, home, chips, pods: [] });
    session.closed();
  }

  return () => {
    cancel();
    return wasHeard;
  };
}

function loseRecords({ dice }: World, machine: Machine): Mend | null {
  if (!machine.agent) return null;
  if (dice.chance(0.5)) return instant(machine.processes.loseFolders());
  machine.crashAgent();
  machine.loseRecords();
  return () => machine.startAgent();
}
