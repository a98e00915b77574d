// Which pods a ResourceQuota counts, and for how much.
import type {
  V1Container,
  V1PodSpec,
  V1ResourceQuota,
  V1ScopedResourceSelectorRequirement,
} from '@kubernetes/client-node';
import { reservedBy } from '@muster/model';

/** A quota on one of these refuses a container that does not state it, unless a LimitRange fills it in. */
const STATED = /^(?:(requests|limits)\.)?(cpu|memory)$/;

function containersOf({ containers, initContainers = [] }: V1PodSpec): V1Container[] {
  return [...containers, ...initContainers];
}

/** `name` is a key of a quota's `hard`, or of a queue's `capability`. */
export function chargeOf(spec: V1PodSpec, name: string): number {
  if (name === 'pods' || name === 'count/pods') return 1;
  if (!name.startsWith('limits.')) return reservedBy(spec, name.replace(/^requests\./, ''));
  const limited = (container: V1Container): V1Container => ({
    name: container.name,
    restartPolicy: container.restartPolicy,
    resources: { limits: container.resources?.limits },
  });
  const limits = { containers: spec.containers.map(limited), initContainers: spec.initContainers?.map(limited) };
  return reservedBy(limits, name.slice('limits.'.length));
}

/** Whether only the API server can say what the pod would be charged under that name. */
export function isLeftToDefaults(spec: V1PodSpec, name: string): boolean {
  const [, part, resource] = STATED.exec(name) ?? [];
  const isStated = ({ resources }: V1Container): boolean =>
    resource === undefined || resource in { ...resources?.limits, ...(part !== 'limits' && resources?.requests) };
  return !containersOf(spec).every(isStated);
}

export function counts({ spec: quota }: V1ResourceQuota, spec: V1PodSpec): boolean {
  const scopes = quota?.scopes?.map((scopeName) => ({ scopeName, operator: 'Exists' })) ?? [];
  return [...scopes, ...(quota?.scopeSelector?.matchExpressions ?? [])].every((scope) => isInScope(spec, scope));
}

/** A scope that is not known here is left to the API server. */
function isInScope(
  spec: V1PodSpec,
  { scopeName, operator, values = [] }: V1ScopedResourceSelectorRequirement,
): boolean {
  const { activeDeadlineSeconds, priorityClassName = '' } = spec;
  const isBestEffort = reservedBy(spec, 'cpu') + reservedBy(spec, 'memory') === 0;
  const byPriorityClass: Record<string, boolean> = {
    In: values.includes(priorityClassName),
    NotIn: !values.includes(priorityClassName),
    Exists: priorityClassName !== '',
    DoesNotExist: priorityClassName === '',
  };
  const scopes: Record<string, boolean | undefined> = {
    Terminating: activeDeadlineSeconds !== undefined,
    NotTerminating: activeDeadlineSeconds === undefined,
    BestEffort: isBestEffort,
    NotBestEffort: !isBestEffort,
    PriorityClass: byPriorityClass[operator],
  };
  return scopes[scopeName] ?? false;
}
