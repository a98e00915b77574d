// Which pods a Kubernetes node would take.
import { chipsAskedBy, type NodeRequirement, type NodeTerm, type Template, type Toleration } from '@muster/model';
import type { ChipRecord } from './records/chips.ts';
import { type HostRecord, isOnlyPartitioned, mayHandOutBadChip } from './records/hosts.ts';
import type { NodeRecord, Taint } from './records/kubernetes.ts';

export function whyNodeRefuses(
  host: HostRecord,
  node: NodeRecord,
  { chips, podTemplate }: Template,
  inGang = false,
): string | null {
  const spec = podTemplate?.spec ?? {};
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  // As Kubernetes does for a pod that requests an extended resource.
  const isForChips = ({ key }: Taint): boolean => chips > 0 && key === node.chipResource;
  const taint = node.taints.find((each) => !isForChips(each) && !spec.tolerations?.some((by) => tolerates(by, each)));
  if (taint) return `tainted ${taint.key}`;
  if (!matchesNode(host, spec.nodeSelector, terms)) return 'not matching the node selector or affinity';
  const resource = chipsAskedBy(podTemplate)?.resource ?? node.chipResource;
  if (chips > 0 && (node.offersNoChips || resource !== node.chipResource)) return `without ${resource} on their node`;
  // With this strategy, NVIDIA's plugin offers MIG instances under other names than whole GPUs.
  const offersMigApart = node.labels['nvidia.com/mig.strategy'] === 'mixed';
  const isBad = (chip: ChipRecord): boolean =>
    ['Degraded', 'Unhealthy'].includes(chip.health) && !(offersMigApart && isOnlyPartitioned(chip));
  // Where the kubelet tells, a pod that got the bad chip is moved at once. That costs a lone pod little, but a gang much.
  const isRisky = node.mayHandOut ? inGang && mayHandOutBadChip(host) : node.picksChips && host.chips.some(isBad);
  const mayGetBadChip = chips > 0 && isRisky;
  return mayGetBadChip ? 'with a bad chip that their device plugin might hand out' : null;
}

function tolerates({ key = '', operator, value = '', effect }: Toleration, taint: Taint): boolean {
  if (effect && effect !== taint.effect) return false;
  return operator === 'Exists' ? key === '' || key === taint.key : key === taint.key && value === taint.value;
}

export function matchesNode(
  host: HostRecord,
  selector: NodeRecord['labels'] | undefined,
  terms: readonly NodeTerm[] | undefined,
): boolean {
  const [labels, name] = [host.node?.labels ?? {}, host.facts.kubernetesNode];
  return (
    Object.entries(selector ?? {}).every(([key, value]) => labels[key] === value) &&
    (terms?.some(
      ({ matchExpressions = [], matchFields = [] }) =>
        matchExpressions.every((each) => meetsRequirement(labels[each.key], each)) &&
        matchFields.every((each) => meetsRequirement(name, each)),
    ) ??
      true)
  );
}

export function meetsRequirement(value: string | undefined, { operator, values = [] }: NodeRequirement): boolean {
  if (value === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  return {
    In: values.includes(value),
    NotIn: !values.includes(value),
    Exists: true,
    DoesNotExist: false,
    Gt: Number(value) > Number(values[0]),
    Lt: Number(value) < Number(values[0]),
  }[operator];
}
