import type { Change, FleetView } from '@muster/fleet';
import type { AgentMessage, CoordinatorMessage, StopSignal } from '@muster/model';
import type { Dice } from '../random.ts';
import type { VirtualClock } from '../virtual-clock.ts';
import type { PodProcess } from './pod-process.ts';

export interface UserRequest {
  readonly summary: string;
  /** What it is about. A later request on the same subject may undo it. */
  readonly subject: string;
  /** True of the stored state from its acknowledgement on. Without it, nothing lasting is promised. */
  readonly holds?: (fleet: FleetView) => boolean;
}

/** What really happened, announced as it happens. */
export type WorldEvent =
  | { type: 'acted'; name: string }
  | { type: 'injected'; name: string; host: string | null; forMs: number }
  /** Known only once the fault is mended. */
  | { type: 'tookEffect'; name: string; onWork: boolean }
  | { type: 'clockStepped'; byMs: number }
  | { type: 'requested' | 'acknowledged'; request: UserRequest }
  | { type: 'committed'; changes: readonly Change[] }
  | { type: 'commitFailed' | 'coordinatorStarted' | 'coordinatorCrashed' | 'breakerReset' }
  /** A copy of the store was taken, or the store went back to the latest copy. */
  | { type: 'backedUp' | 'restored' }
  /** Follows `restored` when nothing told the coordinator of it. */
  | { type: 'rolledBack' }
  | { type: 'coordinatorStalled'; forMs: number }
  /** The coordinator handled a message. */
  | { type: 'heard'; host: string; message: AgentMessage }
  /** The coordinator sent a message, or an agent handled one. */
  | { type: 'sent' | 'delivered'; host: string; message: CoordinatorMessage }
  | { type: 'chipFailed' | 'chipRepaired'; host: string; chip: number }
  | { type: 'agentStarted' | 'agentCrashed' | 'poweredOff'; host: string }
  | { type: 'processStarted' | 'processAssigned' | 'processStopped' | 'processGone'; process: PodProcess }
  | { type: 'processFrozen' | 'processThawed'; process: PodProcess }
  /** An agent asked a witness to renew its lease, or heard it do so. */
  | { type: 'witnessAsked' | 'witnessVouched'; host: string; witness: string }
  | { type: 'signalled'; process: PodProcess; signal: StopSignal }
  /** The coordinator sent a create, or the cloud made a slice, took an order to delete it, or no longer has it. */
  | { type: 'sliceAsked' | 'sliceCreated' | 'sliceDeleted' | 'sliceGone'; id: string }
  /** Only for someone reading a replay. */
  | { type: 'noted'; text: string }
  | { type: 'errorLogged'; message: string };

/** Whether a process begins to use its chips, as a new one or as one that had been waiting for work. */
export function isStart(event: WorldEvent): event is WorldEvent & { type: 'processStarted' | 'processAssigned' } {
  return event.type === 'processStarted' || event.type === 'processAssigned';
}

/** What every part of the world shares. */
export interface Context {
  readonly clock: VirtualClock;
  readonly dice: Dice;
  emit(event: WorldEvent): void;
}

/** Returns how to ask for the work. It is done a little later, once for all who have asked by then. */
export function soon({ clock, dice }: Context, withinMs: number, work: () => void): () => void {
  let isDue = false;
  const run = (): void => {
    isDue = false;
    work();
  };
  return () => {
    if (!isDue) clock.after(dice.spread(1, withinMs), run);
    isDue = true;
  };
}
