// For running the engine's planners without agents.
import { applyManifests, joinHost } from '@muster/api';
import { type Fact, factType } from '@muster/fleet';
import { chipsReported, hostUpdated } from '@muster/health';
import type { ChipFacts, Logger, Manifest } from '@muster/model';
import type { TraceHost } from './traces/pack-tables.ts';

function rethrow({ err }: { err?: unknown }, message: string): never {
  throw err ?? new Error(message);
}

/** The real code catches its own exceptions and logs them. A result that came after one would be worthless. */
export const THROWING_LOG: Logger = { info: () => {}, warn: rethrow, error: rethrow };

const hostJoined = factType('stand-in joined', (world, name: string) => joinHost(name, name)(world).plan);

/** A request is answered only once the event loop turns, so a run in virtual time applies manifests as facts. */
export const manifestApplied = factType(
  'manifest applied',
  (world, manifest: Manifest) => applyManifests([manifest])(world).plan,
);

const HEALTHY_CHIP = {
  vendor: 'nvidia',
  chip: null,
  physicalId: null,
  reportedHealth: 'OK',
  networkUp: null,
  simulated: true,
} as const;

/** What happens, in turn, as a healthy host joins and is heard. */
export function hostArrival({ name, milliCpu, memoryMiB, chips, model }: TraceHost): Fact[] {
  const facts = { agentVersion: '', address: name, labels: {}, milliCpu, memoryMiB };
  const chipAt = (card: number): ChipFacts => ({ ...HEALTHY_CHIP, card, logicId: card, model });
  const report = { chips: Array.from({ length: chips }, (_, card) => chipAt(card)), error: null, askedAt: null };
  return [hostJoined(name), hostUpdated(name, { facts, state: 'Ready', connected: true }), chipsReported(name, report)];
}
