// The labels and annotations by which Muster knows what it made.
import { keyOf, type KubeObject } from './kinds.ts';

export const OWNER_UID = 'muster.dev/owner-uid';
export const JOB = 'muster.dev/job';
export const INSTANCE_SET = 'muster.dev/instance-set';
export const POOL = 'muster.dev/pool';
export const RANK = 'muster.dev/rank';
export const POD_ID = 'muster.dev/pod-id';
export const PLACEHOLDER = 'muster.dev/placeholder';
export const NAME = 'muster.dev/name';
export const IDENTITY = 'muster.dev/identity';

export function labelOf(object: KubeObject | undefined, name: string): string | undefined {
  return object?.metadata?.labels?.[name];
}

/** The pod that a Kubernetes pod stands for. Someone's copy of it has the same marks, but another name. */
export function podIdOf(object: KubeObject): string | undefined {
  return object.metadata?.annotations?.[NAME] === keyOf(object.metadata) ? labelOf(object, POD_ID) : undefined;
}

/** As the keys of a cache's index. */
export function byLabel(name: string): (object: KubeObject) => string | undefined {
  return (object) => labelOf(object, name);
}

const WORD = '[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?';
const DOMAIN_PART = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const LABEL_NAME = new RegExp(`^(${DOMAIN_PART}(\\.${DOMAIN_PART})*/)?${WORD}$`);
const LABEL_VALUE = new RegExp(`^(${WORD})?$`);

/** Muster's labels may hold any text. Those that Kubernetes would refuse are left out. */
export function validLabels(labels: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(labels).filter(([name, value]) => LABEL_NAME.test(name) && LABEL_VALUE.test(value)),
  );
}
