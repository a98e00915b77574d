// What a Kubernetes pod asks of its node, counted as the scheduler and the kubelet count it.
import { sum } from './collections.ts';

type Quantities = Readonly<Record<string, string | number>>;

interface Requester {
  readonly resources?:
    { readonly requests?: Quantities | undefined; readonly limits?: Quantities | undefined } | undefined;
}

export interface RequestingPod extends Requester {
  readonly containers?: readonly Requester[] | undefined;
  readonly initContainers?: readonly (Requester & { readonly restartPolicy?: string | undefined })[] | undefined;
  readonly overhead?: Quantities | undefined;
}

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

export function isChipResource(resource: string): boolean {
  return /^(huawei\.com\/(Ascend\w+|npu)|nvidia\.com\/gpu|google\.com\/tpu)$/.test(resource);
}

/** Neither CPU, memory nor whole chips: such as `ephemeral-storage`, `hugepages-2Mi`, `rdma/ib` or a MIG instance. */
export function isOtherResource(resource: string): boolean {
  return !['cpu', 'memory', 'pods'].includes(resource) && !isChipResource(resource);
}

/** A limit stands in for a request that is left out. */
export function requestsOf({ resources }: Requester): Quantities {
  return { ...resources?.limits, ...resources?.requests };
}

/** The chip resources that a container asks for, with their amounts. */
export function chipRequestsOf(container: Requester = {}): [resource: string, chips: number][] {
  return Object.entries(requestsOf(container))
    .map(([resource, quantity]): [string, number] => [resource, amountOf(quantity)])
    .filter(([resource, chips]) => isChipResource(resource) && chips > 0);
}

/** The names of all that any part of the pod asks for. */
export function resourcesNamedBy(pod: RequestingPod): string[] {
  const { containers = [], initContainers = [], overhead = {} } = pod;
  const lists = [...[...containers, ...initContainers, pod].map(requestsOf), overhead];
  return [...new Set(lists.flatMap((list) => Object.keys(list)))];
}

/** What the kubelet reserves for a pod. */
export function reservedBy(pod: RequestingPod, resource: string): number {
  const { containers = [], initContainers = [], overhead, resources } = pod;
  const amount = (container: Requester): number => amountOf(requestsOf(container)[resource]);
  let [sidecars, whileStarting] = [0, 0];
  // Each init container runs beside the sidecars that were started before it.
  for (const container of initContainers) {
    whileStarting = Math.max(whileStarting, sidecars + amount(container));
    if (container.restartPolicy === 'Always') sidecars += amount(container);
  }
  const ofContainers = Math.max(sum(containers.map(amount)) + sidecars, whileStarting);
  const ofPod = amountOf(resources?.requests?.[resource] ?? (ofContainers || resources?.limits?.[resource]));
  return ofPod + amountOf(overhead?.[resource]);
}
