import { type CordonStatus, describeHolder, type Host } from '@muster/model';
import { type Columns, markSimulated, since as ago } from './view.ts';

/** One thing that is, or was, wrong with a host or one of its chips. */
export interface Finding {
  host: string;
  chip: number | null;
  simulated: boolean;
  what: string;
  level: string;
  since: string | null;
  clearedAt: string | null;
  detail: string;
}

type Part = Pick<Finding, 'what' | 'detail'> & Partial<Finding>;

export function findingsOf({ metadata, status }: Host): Finding[] {
  const blank = { host: metadata.name, chip: null, simulated: false, level: '', since: null, clearedAt: null };
  const { state, reason, probeError, conditions, quarantine, probation, task } = status;
  const ofHost: Part[] = [
    ...(state === 'Ready' ? [] : [{ what: state, detail: reason }]),
    ...(probeError === null ? [] : [{ what: 'Stale', detail: probeError }]),
    ...conditions.map(({ name, severity, message }) => ({ what: name, level: severity, detail: message })),
    ...marked('Quarantined', quarantine),
    ...marked('OnProbation', probation),
    ...cordoned(status.cordon),
    ...(task ? [{ what: task.kind, since: task.since, detail: `under way on chip ${task.chips.join(', ')}` }] : []),
  ];
  const ofChips = status.chips.flatMap(
    ({ id: chip, simulated, faults, latch, drill, cordon, level, foreignHolders = [] }) =>
      [
        ...faults.map(({ code, meaning, raisedAt, ...fault }) => ({
          ...fault,
          what: code,
          since: raisedAt,
          detail: meaning,
        })),
        ...(drill === null ? [] : [{ what: drill, level, detail: 'a drill' }]),
        ...foreignHolders.map((holder) => ({ what: 'Held', detail: `by ${describeHolder(holder)}` })),
        ...marked('Latched', latch).map((part) => ({ ...part, level })),
        ...cordoned(cordon),
      ].map((part: Part) => ({ ...part, chip, simulated })),
  );
  return [...ofHost, ...ofChips].map((part) => ({ ...blank, ...part }));
}

function marked(what: string, mark: { since: string; reason: string } | null): Part[] {
  return mark ? [{ what, since: mark.since, detail: mark.reason }] : [];
}

function cordoned(cordon: CordonStatus | null): Part[] {
  if (!cordon) return [];
  const detail = [cordon.reason, cordon.until && `until ${cordon.until}`].filter(Boolean).join(', ');
  return [{ what: cordon.state, since: cordon.since, detail }];
}

export const findingColumns: Columns<Finding> = {
  HOST: ({ host }) => host,
  CHIP: ({ chip, simulated }) => (chip === null ? '-' : markSimulated(String(chip), simulated)),
  WHAT: ({ what }) => what,
  LEVEL: ({ level }) => level || '-',
  AGE: ({ since }) => (since === null ? '-' : ago(since)),
  DETAIL: ({ detail, clearedAt }) => (clearedAt === null ? detail : `cleared ${ago(clearedAt)} ago: ${detail}`),
};
