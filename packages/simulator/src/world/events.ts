import type { Change, FleetView } from '@muster/fleet';
import type { AgentMessage, CoordinatorMessage, StopSignal } from '@muster/model';
import type { Dice } from '../random.ts';
import type { VirtualClock } from '../virtual-clock.ts';
import type { PodProcess } from './pod-process.ts';

export interface UserRequest {
  readonly summary: string;
  /** What it is about. A later request on the same subject may undo it. */
  readonly subject: string;
  /** True of the stored state from its acknowledgement on. */
  holds(fleet: FleetView): boolean;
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
  | { type: 'coordinatorStalled'; forMs: number }
  /** The coordinator handled a message. */
  | { type: 'heard'; host: string; message: AgentMessage }
  /** The coordinator sent a message, or an agent handled one. */
  | { type: 'sent' | 'delivered'; host: string; message: CoordinatorMessage }
  | { type: 'chipFailed' | 'chipRepaired'; host: string; chip: number }
  | { type: 'agentStarted' | 'agentCrashed' | 'poweredOff'; host: string }
  | { type: 'processStarted' | 'processAssigned' | 'processStopped' | 'processGone'; process: PodProcess }
  | { type: 'signalled'; process: PodProcess; signal: StopSignal }
  /** Only for someone reading a replay. */
  | { type: 'noted'; text: string }
  | { type: 'errorLogged'; message: string };

/** What every part of the world shares. */
export interface Context {
  readonly clock: VirtualClock;
  readonly dice: Dice;
  emit(event: WorldEvent): void;
}
