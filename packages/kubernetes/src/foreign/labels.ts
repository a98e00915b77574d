// The labels of Ascend's rescheduler, as a job's `recovery` block.
import type { ForeignJobRecord } from '@muster/fleet';
import type { Recovery } from '@muster/model';
import type { KubeObject } from '../objects.ts';

/** A setting with this prefix wins over the vendor's, whose rescheduler does not read it. */
const OWN = 'muster.dev/';

export const MODE = 'fault-scheduling';
const RETRIES = 'fault-retry-times';
const POD_LEVEL = 'pod-rescheduling';
const STRATEGY = 'subHealthyStrategy';
const PROCESS_LEVEL = 'process-recover-enable';
const APP = 'app';
const INFERENCE_SERVICE = 'ome.io/inferenceservice';
const POLICY_PATH = 'huawei.com/recover_policy_path';
const PLATFORM_RECOVERS = 'ProcessRecoverStrategy';
export const BLOCK_CHIPS = 'sp-block';
export const MIN_PODS = 'huawei.com/schedule_minAvailable';

const PLACES = {
  labels: [MODE, RETRIES, POD_LEVEL, STRATEGY, PROCESS_LEVEL],
  annotations: [POLICY_PATH, BLOCK_CHIPS, MIN_PODS, PLATFORM_RECOVERS],
};
const MODES = ['grace', 'force', 'off', 'external-grace', 'external-force'];
const STRATEGIES: readonly Recovery['onSubHealth'][] = ['ignore', 'graceExit', 'forceExit', 'hotSwitch'];
const CHOICES: Record<string, readonly string[]> = {
  [STRATEGY]: STRATEGIES,
  [POD_LEVEL]: ['on', 'off'],
  [PROCESS_LEVEL]: ['on', 'off', 'pause'],
  [POLICY_PATH]: ['pod', 'job', 'pod,job'],
};
/** MindIE's parts that are no ranks of one program. */
const LONE_APPS = ['mindie-ms-controller', 'mindie-ms-coordinator'];
/** Joins the values on which pods differ. As for the vendor, the result is then no known value. */
const OR = '|';

/** By the vendor's names. */
export type Marks = Record<string, string>;

function valuesOf(place: keyof typeof PLACES, name: string, group: KubeObject, pods: readonly KubeObject[]): string[] {
  const own = group.metadata?.[place]?.[name];
  return own === undefined ? [...new Set(pods.flatMap(({ metadata }) => metadata?.[place]?.[name] ?? []))] : [own];
}

function settingOf(place: keyof typeof PLACES, name: string, ...on: [KubeObject, readonly KubeObject[]]): string[] {
  const own = valuesOf(place, OWN + name.slice(name.indexOf('/') + 1), ...on);
  return own.length > 0 ? own : valuesOf(place, name, ...on);
}

/** Whether it asks for protection, in words that are understood or not. */
export function asksForProtection(group: KubeObject, pods: readonly KubeObject[]): boolean {
  return settingOf('labels', MODE, group, pods).some((mode) => mode !== 'off');
}

/** The group's settings, and its pods' where it has none. */
export function marksOf(group: KubeObject, pods: readonly KubeObject[]): Marks {
  const marks: Marks = {};
  for (const place of ['labels', 'annotations'] as const) {
    for (const name of PLACES[place]) {
      const values = settingOf(place, name, group, pods);
      if (values.length > 0) marks[name] = values.join(OR);
    }
  }
  const apps = valuesOf('labels', APP, group, pods);
  const isLone = apps.length > 0 && apps.every((app) => LONE_APPS.includes(app));
  if (isLone || valuesOf('labels', INFERENCE_SERVICE, group, pods).length > 0) marks[POLICY_PATH] = 'pod';
  return marks;
}

function describeBad(name: string, value: string, wanted: string): string {
  return value.includes(OR)
    ? `its pods disagree on ${name}: "${value.replaceAll(OR, '" and "')}"`
    : `${name} is "${value}", and must be ${wanted}`;
}

function oneOf(choices: readonly string[]): string {
  return `one of ${choices.map((choice) => `"${choice}"`).join(', ')}`;
}

/** Why the job is left alone, or null. */
export function problemWith(marks: Marks): string | null {
  const mode = marks[MODE] ?? 'off';
  if (mode === 'off') return `${MODE} is off`;
  if (!MODES.includes(mode)) return describeBad(MODE, mode, oneOf(MODES));
  return PLATFORM_RECOVERS in marks && !annotates(marks)
    ? `it is annotated ${PLATFORM_RECOVERS}, so its platform recovers it`
    : null;
}

/** What is wrong with each lesser setting that counts as unset. */
export function ignoredAmong(marks: Marks): string[] {
  const retries = marks[RETRIES] ?? '0';
  return [
    ...Object.entries(CHOICES).flatMap(([name, choices]) => {
      const value = marks[name];
      return value === undefined || choices.includes(value) ? [] : describeBad(name, value, oneOf(choices));
    }),
    ...(/^\d+$/.test(retries) ? [] : [describeBad(RETRIES, retries, 'a whole number')]),
  ];
}

/** Zero if it is unset, or no whole number. */
export function numberIn(marks: Marks, name: string): number {
  const text = marks[name] ?? '';
  return /^\d+$/.test(text) ? Math.min(Number(text), Number.MAX_SAFE_INTEGER) : 0;
}

function annotates(marks: Marks): boolean {
  return marks[MODE]?.startsWith('external-') ?? false;
}

type Policy = Pick<ForeignJobRecord['foreign'], 'annotates' | 'patient'> & { recovery: Recovery };

/** For marks that have no problem. Pods that are `independent` do not need each other. */
export function policyOf(marks: Marks, graceSeconds: number, independent = false): Policy {
  const patient = marks[PROCESS_LEVEL] === 'on';
  const widen = !independent && !annotates(marks) && !marks[POLICY_PATH]?.split(OR).includes('pod');
  return {
    annotates: annotates(marks),
    patient,
    recovery: {
      restart: marks[POD_LEVEL] === 'on' || patient || !widen ? 'pod' : 'job',
      widen,
      mode: marks[MODE]?.endsWith('force') ? 'force' : 'grace',
      signal: 'SIGTERM',
      graceSeconds,
      retries: numberIn(marks, RETRIES),
      // The label is a budget for the job's whole life.
      resetAfterSeconds: 0,
      failOn: [],
      onSubHealth: STRATEGIES.find((strategy) => strategy === marks[STRATEGY]) ?? 'ignore',
      onDisconnect: 'keep',
    },
  };
}
