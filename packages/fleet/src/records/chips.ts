import type { ChipFacts, ChipHealth, Level } from '@muster/model';
import type { ChipFault, Cordon, Latch } from './health.ts';
import type { PluginFault } from './kubernetes.ts';

export interface ChipRecord extends Readonly<ChipFacts> {
  /** Stays with the card and chip even when the driver renumbers them. */
  readonly id: number;
  /** False when the latest reading left it out. */
  readonly present: boolean;
  /** The fault code of a drill in progress. */
  readonly drill: string | null;
  /** A second opinion, or the only one on a host without an agent. */
  readonly pluginFaults?: readonly PluginFault[];
  readonly cordon: Cordon | null;
  /** Those in force, those that a rule still counts, and the latest others; oldest first. */
  readonly faults: readonly ChipFault[];
  readonly latch: Latch | null;
  /** Faults and repairs from before this do not count against it. */
  readonly releasedAt: number;
  /** Repaired, but yet to pass its burn-in. */
  readonly unproven: boolean;

  /** This and the rest are the verdict. */
  readonly health: ChipHealth;
  readonly level: Level;
  readonly reason: string;
  readonly networkHealthy: boolean;
  readonly needsReset: boolean;
}

export type ChipModel = Readonly<Pick<ChipFacts, 'vendor' | 'model'>>;

/** The chips of one vendor, or only one model of them. */
export interface ChipChoice {
  readonly vendor: ChipFacts['vendor'];
  readonly model?: string;
}

export function isOfChoice(chip: ChipModel, { vendor, model }: ChipChoice): boolean {
  return (
    chip.vendor === vendor &&
    (model === undefined || chip.model === model || chip.model.toLowerCase() === model.toLowerCase())
  );
}

/** It takes no work until it has been judged. */
export function newChip(facts: ChipFacts, id: number): ChipRecord {
  return {
    id,
    ...facts,
    present: true,
    drill: null,
    cordon: null,
    faults: [],
    latch: null,
    releasedAt: 0,
    unproven: false,
    health: 'Degraded',
    level: 'NotHandleFault',
    reason: 'not judged yet',
    networkHealthy: true,
    needsReset: false,
  };
}

/** Why new work may not start on the chip; null when it may. */
export function whyWithheld({ health, reason, cordon, unproven }: ChipRecord): string | null {
  if (health === 'Degraded' || health === 'Unhealthy') return reason;
  if (cordon) return 'is cordoned';
  return unproven ? 'awaits its burn-in' : null;
}

export function isOffered(chip: ChipRecord): boolean {
  return whyWithheld(chip) === null;
}

/** The chip after a reset, a reboot or a release, which ends the faults that no reading would. */
export function withoutOneOffs(chip: ChipRecord, now: number, code?: string): ChipRecord {
  const faults = chip.faults.map((fault) =>
    fault.source === 'oneOff' && (code ?? fault.code) === fault.code
      ? { ...fault, clearedAt: fault.clearedAt ?? now }
      : fault,
  );
  return { ...chip, faults };
}
