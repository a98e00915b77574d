// A data folder that was put back whole looks sound from within. Only the agents know that there was more.
import {
  factType,
  FLEET,
  type FleetView,
  LINEAGE_ID,
  type LineageRecord,
  newId,
  type Plan,
  put,
  type TokenRecord,
  warn,
} from '@muster/fleet';
import { doubtCredentials, retireTokenFiles } from './credentials.ts';
import { holdWork } from './holds.ts';

/** An agent that has been away for more starts than this is not asked. */
const RUNS_KEPT = 200;
const NEW: LineageRecord = { id: LINEAGE_ID, runs: [], generation: 0, tokenFilesSince: 0 };

/** A revision, and which history it belongs to. */
export interface Mark {
  readonly revision: number;
  readonly run: string;
  readonly generation: number;
}

export const runBegan = factType('run began', ({ fleet, random }, from: number) => {
  const lineage = fleet.lineages.get(LINEAGE_ID) ?? NEW;
  return [put('lineages', { ...lineage, runs: [...lineage.runs, { id: newId(random), from }].slice(-RUNS_KEPT) })];
});

/** Undefined until the first commit. */
export function markOf(fleet: FleetView, revision: number): Mark | undefined {
  const { runs, generation } = fleet.lineages.get(LINEAGE_ID) ?? NEW;
  const run = runs.at(-1);
  return run && { revision, run: run.id, generation };
}

/** What turns a copy of the database into one that is safe to start from. */
export function planRestore(fleet: FleetView, tokenFiles: readonly TokenRecord[] = [], at = 0): Plan {
  const lineage = fleet.lineages.get(LINEAGE_ID) ?? NEW;
  // By the date, so that restoring a backup again also deals with what its first restore went on to do.
  const generation = Math.max(lineage.generation + 1, at);
  return [
    put('lineages', { ...lineage, generation, tokenFilesSince: generation }),
    ...holdWork(fleet),
    ...doubtCredentials(fleet),
    ...retireTokenFiles(fleet, tokenFiles),
  ];
}

interface Sighting {
  readonly host: string;
  /** Known to be one that a coordinator of this fleet gave out. */
  readonly mark: Mark;
  /** The database's, when the host spoke. */
  readonly revision: number;
  /** The token files, if they held something else when the mark was given. */
  readonly changedTokenFiles: readonly TokenRecord[];
}

/** Each loss is acted on once, however many hosts tell of it and however often. */
export const markSeen = factType('mark seen', ({ fleet }, { host, mark, revision, changedTokenFiles }: Sighting) => {
  const lineage = fleet.lineages.get(LINEAGE_ID) ?? NEW;
  if (includes(lineage, revision, mark)) return [];
  const isNews = mark.generation >= lineage.generation;
  const retires = changedTokenFiles.length > 0 && mark.generation >= lineage.tokenFilesSince;
  if (!isNews && !retires) return [];
  const generation = isNews ? mark.generation + 1 : lineage.generation;
  const found = `host ${host} has seen revision ${mark.revision} of a history that the database lacks, so this is an older copy`;
  return [
    put('lineages', { ...lineage, generation, ...(retires && { tokenFilesSince: generation }) }),
    ...(isNews
      ? [
          warn(FLEET, 'RolledBack', `${found}; work is held as after a restore`),
          ...holdWork(fleet),
          ...doubtCredentials(fleet),
        ]
      : []),
    ...(retires ? retireTokenFiles(fleet, changedTokenFiles) : []),
  ];
});

function includes({ runs }: LineageRecord, revision: number, mark: Mark): boolean {
  const index = runs.findIndex(({ id }) => id === mark.run);
  if (index < 0) return runs.length === RUNS_KEPT && mark.revision < (runs[0]?.from ?? 0);
  return mark.revision < (runs[index + 1]?.from ?? revision + 1);
}
