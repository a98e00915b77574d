// What a chip looks like on the map. No meaning rests on red against green, and trouble has a mark as well.
import { countEach, type HostBrief, type HostReadings } from '@muster/model';
import { qualified } from '../format.ts';

export type BriefChip = HostBrief['chips'][number];

export interface Swatch {
  /** The name of a colour in the style sheet. */
  colour: string;
  label: string;
  mark?: string;
  /** A tile too small to show one chip takes the colour of its most urgent. */
  urgency?: number;
}

export interface Colouring {
  legend: Swatch[];
  swatchOf: (host: HostBrief, chip: BriefChip) => Swatch;
}

const IN_USE = { colour: 'chip-used', label: 'In use' };
const FREE = { colour: 'chip-free', label: 'Free' };
const OUT = { colour: 'chip-out', label: 'Out of service', mark: '–' };
const SILENT = { colour: 'chip-silent', label: 'Host silent', mark: '?' };
const AILING = {
  SubHealthy: { colour: 'chip-weak', label: 'Sub-healthy', mark: '~', urgency: 1 },
  Degraded: { colour: 'chip-degraded', label: 'Degraded', mark: '!', urgency: 2 },
  Unhealthy: { colour: 'chip-failed', label: 'Unhealthy', mark: '×', urgency: 3 },
};

export const BY_HEALTH: Colouring = {
  legend: [IN_USE, FREE, ...Object.values(AILING), OUT, SILENT],
  swatchOf(host, [, health, offered, share]) {
    if (host.state !== 'Ready') return SILENT;
    if (health !== 'Healthy') return AILING[health];
    if (share > 0) return IN_USE;
    return offered && host.unschedulable === null ? FREE : OUT;
  },
};

export function hasTrouble({ state, quarantined, chips }: HostBrief): boolean {
  return state !== 'Ready' || quarantined || chips.some((chip) => chip[1] !== 'Healthy');
}

/** `Job/default/train` as `train`. */
export function ownerName(owner: string): string {
  const [kind, namespace, name = ''] = owner.split('/');
  return (
    qualified({ namespace, name }) + (kind === 'Job' ? '' : ` (${kind === 'Host' ? 'repair' : kind?.toLowerCase()})`)
  );
}

const OWNERS_COLOURED = 7;

/** The owners of the most chips, the largest first. */
export function largestOwners(hosts: readonly HostBrief[]): string[] {
  const held = countEach(hosts.flatMap(({ chips }) => chips.flatMap((chip) => chip[4] ?? [])));
  return [...held]
    .sort(([, a], [, b]) => b - a)
    .slice(0, OWNERS_COLOURED)
    .map(([owner]) => owner);
}

export function byOwner(owners: string[]): Colouring {
  const swatches = new Map(
    owners.map((owner, at) => [
      owner,
      { colour: `owner-${at}`, label: ownerName(owner), mark: String.fromCharCode(65 + at) },
    ]),
  );
  const others = { colour: 'chip-out', label: 'Others' };
  const nobody = { ...FREE, label: 'Nobody' };
  return {
    legend: [...swatches.values(), others, nobody],
    swatchOf: (_host, [, , , share, owner]) => swatches.get(owner ?? '') ?? (share > 0 ? others : nobody),
  };
}

const SCALES = {
  load: { at: 3, unit: '%', steps: [20, 40, 60, 80] },
  temperature: { at: 1, unit: ' °C', steps: [45, 60, 75, 85] },
};

export function byMeasure(measure: keyof typeof SCALES, readings: readonly HostReadings[]): Colouring {
  const { at, unit, steps } = SCALES[measure];
  const unread = { colour: 'chip-free', label: 'No reading' };
  const labels = [
    `Under ${steps[0]}${unit}`,
    ...steps.map((from, step) => (steps[step + 1] ? `${from}–${steps[step + 1]}` : `${from}${unit} and over`)),
  ];
  const swatches = labels.map((label, step) => ({ colour: `${measure}-${step}`, label }));
  const byHost = new Map(readings.map(({ name, chips }) => [name, chips]));
  return {
    legend: [...swatches, unread],
    swatchOf({ name }, [id]) {
      const value = byHost
        .get(name)
        ?.find((chip) => chip.id === id)
        ?.points.at(-1)?.[at];
      return typeof value === 'number'
        ? (swatches[steps.findLastIndex((from) => value >= from) + 1] ?? unread)
        : unread;
    },
  };
}
