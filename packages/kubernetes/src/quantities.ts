import type { V1PodSpec, V1ResourceRequirements } from '@kubernetes/client-node';
import { reservedBy, resourcesNamedBy } from '@muster/model';

function spelled(amount: number): string {
  return Number.isInteger(amount) ? String(amount) : `${Math.round(amount * 1000)}m`;
}

/** For one container that is to reserve as much as all of these do. */
export function resourcesOfAll({ containers, initContainers }: V1PodSpec): V1ResourceRequirements {
  const [main] = containers;
  if (containers.length === 1 && !initContainers?.length) return { ...main?.resources };
  const requests = minResourcesOf({ containers, initContainers }, 1) ?? {};
  // Kubernetes wants a limit equal to the request for all but CPU and memory, and a quota may want one for those.
  const isLimited = (name: string): boolean =>
    !['cpu', 'memory'].includes(name) || name in (main?.resources?.limits ?? {});
  return {
    ...main?.resources,
    requests,
    limits: Object.fromEntries(Object.entries(requests).filter(([name]) => isLimited(name))),
  };
}

/** A PodGroup's `minResources`: what one pod reserves, times the pods. Undefined if empty. */
export function minResourcesOf(spec: V1PodSpec, pods: number): Record<string, string> | undefined {
  const totals = new Map(resourcesNamedBy(spec).map((name) => [name, reservedBy(spec, name) * pods]));
  return totals.size === 0 ? undefined : Object.fromEntries([...totals].map(([name, total]) => [name, spelled(total)]));
}
