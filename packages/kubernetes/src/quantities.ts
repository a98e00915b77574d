import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import { sum } from '@muster/model';

const DECIMAL: Record<string, number> = {
  n: 1e-9,
  u: 1e-6,
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  P: 1e15,
  E: 1e18,
};
/** Each is 1,024 times the one before. */
const BINARY = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A Kubernetes quantity in its plain unit. Unlike in a manifest, case matters: `m` is a thousandth. */
export function amountOf(quantity: string | number = 0): number {
  const [, digits, suffix = ''] = /^(.*?)([numkMGTPE]|[KMGTPE]i)?$/.exec(String(quantity)) ?? [];
  return Number(digits) * (DECIMAL[suffix] ?? 1024 ** BINARY.indexOf(suffix));
}

/** A limit stands in for a request that is left out. */
export function requestsOf({ resources }: Partial<V1Container>): Record<string, string> {
  return { ...resources?.limits, ...resources?.requests };
}

/** What the kubelet reserves for a pod. */
export function reservedBy({ containers, initContainers = [], overhead }: V1PodSpec, resource: string): number {
  const amount = (container: V1Container): number => amountOf(requestsOf(container)[resource]);
  const lasting = [...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always')];
  return Math.max(sum(lasting.map(amount)), ...initContainers.map(amount)) + amountOf(overhead?.[resource]);
}

/** A PodGroup's `minResources`: each container's request or else its limit, times the pods. Undefined if empty. */
export function minResourcesOf({ containers }: V1PodSpec, pods: number): Record<string, string> | undefined {
  const totals = new Map<string, number>();
  for (const [name, quantity] of containers.flatMap((container) => Object.entries(requestsOf(container)))) {
    totals.set(name, (totals.get(name) ?? 0) + amountOf(quantity) * pods);
  }
  const spelled = (amount: number): string =>
    Number.isInteger(amount) ? String(amount) : `${Math.round(amount * 1000)}m`;
  return totals.size === 0 ? undefined : Object.fromEntries([...totals].map(([name, total]) => [name, spelled(total)]));
}
