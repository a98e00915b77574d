// The labels of Ascend's rescheduler, as a job's `recovery` block.
import type { ForeignJobRecord } from '@muster/fleet';
import { limits, type Recovery } from '@muster/model';
import type { KubeObject } from '../objects.ts';

export const MODE = 'fault-scheduling';
const RETRIES = 'fault-retry-times';
const POD_LEVEL = 'pod-rescheduling';
const STRATEGY = 'subHealthyStrategy';
const PROCESS_LEVEL = 'process-recover-enable';
const POLICY_PATH = 'huawei.com/recover_policy_path';
export const BLOCK_CHIPS = 'sp-block';

const PLACES = {
  labels: [MODE, RETRIES, POD_LEVEL, STRATEGY, PROCESS_LEVEL],
  annotations: [POLICY_PATH, BLOCK_CHIPS],
};
const STRATEGIES: readonly Recovery['onSubHealth'][] = ['ignore', 'graceExit', 'forceExit', 'hotSwitch'];
const CHOICES: Record<string, readonly string[]> = {
  [MODE]: ['grace', 'force', 'off', 'external-grace', 'external-force'],
  [STRATEGY]: STRATEGIES,
  [POLICY_PATH]: ['pod', 'job', 'pod,job'],
};

export type Marks = Record<string, string>;

/** The group's settings, and its pods' where it has none. `disputed` names one on which the pods differ. */
export function marksOf(group: KubeObject, pods: readonly KubeObject[]): { marks: Marks; disputed?: string } {
  const marks: Marks = {};
  let disputed: string | undefined;
  for (const place of ['labels', 'annotations'] as const) {
    for (const name of PLACES[place]) {
      const own = group.metadata?.[place]?.[name];
      const [value, other] =
        own === undefined ? new Set(pods.flatMap(({ metadata }) => metadata?.[place]?.[name] ?? [])) : [own];
      if (value !== undefined) marks[name] = value;
      if (other !== undefined) disputed ??= `its pods disagree on ${name}: "${value}" and "${other}"`;
    }
  }
  return { marks, disputed };
}

/** Why the job cannot be protected. Null when it is switched on, and every value is one that Muster knows. */
export function problemWith(marks: Marks): string | null {
  if ((marks[MODE] ?? 'off') === 'off') return `${MODE} is off`;
  for (const [name, choices] of Object.entries(CHOICES)) {
    const value = marks[name];
    if (value !== undefined && !choices.includes(value))
      return `${name} is "${value}", and must be one of ${choices.map((choice) => `"${choice}"`).join(', ')}`;
  }
  const retries = marks[RETRIES] ?? '0';
  return /^\d+$/.test(retries) && Number(retries) <= limits.retries
    ? null
    : `${RETRIES} is "${retries}", and must be a whole number from 0 to ${limits.retries}`;
}

type Policy = Pick<ForeignJobRecord['foreign'], 'annotates' | 'patient'> & { recovery: Recovery };

/** For marks that have no problem. */
export function policyOf(marks: Marks, graceSeconds: number): Policy {
  const annotates = marks[MODE]?.startsWith('external-') ?? false;
  const patient = marks[PROCESS_LEVEL] === 'on';
  const widen = !annotates && marks[POLICY_PATH] !== 'pod';
  return {
    annotates,
    patient,
    recovery: {
      restart: marks[POD_LEVEL] === 'on' || patient || !widen ? 'pod' : 'job',
      widen,
      mode: marks[MODE]?.endsWith('force') ? 'force' : 'grace',
      signal: 'SIGTERM',
      graceSeconds,
      retries: Number(marks[RETRIES] ?? 0),
      // The label is a budget for the job's whole life.
      resetAfterSeconds: 0,
      failOn: [],
      onSubHealth: STRATEGIES.find((strategy) => strategy === marks[STRATEGY]) ?? 'ignore',
      onDisconnect: 'keep',
    },
  };
}
