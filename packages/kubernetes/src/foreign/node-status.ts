// What a Node and its device plugin say of a host, and the hosts that stand for nodes without an agent.
import { isDeepStrictEqual } from 'node:util';
import type { V1ConfigMap, V1Node } from '@kubernetes/client-node';
import { physicalIdOf } from '@muster/agents';
import {
  type ChipRecord,
  factType,
  type FleetView,
  type HostRecord,
  hostSubject,
  newChip,
  newId,
  type NodeStatus,
  put,
  remove,
  UNTRIED_HOST,
  warn,
  type World,
} from '@muster/fleet';
import { withChips } from '@muster/health';
import { amountOf, limits } from '@muster/model';
import { hostOfNode } from '../node-facts.ts';
import { hasReadyCondition } from '../objects.ts';
import { DEVICE_INFO_PREFIX, type DeviceInfo, deviceInfoOf } from './device-info.ts';
import { whyUnreadable } from './json-text.ts';

const WITHOUT_AGENT: Record<NodeStatus['state'], Pick<HostRecord, 'state' | 'reason'>> = {
  Ready: { state: 'Ready', reason: 'it has no agent, and is known through Kubernetes' },
  Suspect: { state: 'Suspect', reason: 'its node is not ready' },
  NotReady: { state: 'Lost', reason: 'its node is not ready' },
  Gone: { state: 'Lost', reason: 'its node is gone' },
};

export interface SeenNodeStatus {
  name: string;
  node: V1Node | undefined;
  deviceInfo: V1ConfigMap | undefined;
  hasProtectedPods: boolean;
  /** Just after a start, a missing node is not yet taken for gone. */
  excusesAbsence: boolean;
}

function agentlessHostOf(fleet: FleetView, node: string): HostRecord | undefined {
  return fleet.hostsByNodeStatus.get(node).find(({ agentless }) => agentless);
}

export function anyHostOfNode(fleet: FleetView, node: string): HostRecord | undefined {
  return hostOfNode(fleet, node) ?? agentlessHostOf(fleet, node);
}

export const nodeStatusSeen = factType('kubernetes node status', (world, seen: SeenNodeStatus) => {
  const { fleet } = world;
  const { name, node, deviceInfo, hasProtectedPods } = seen;
  const [withAgent, agentless] = [hostOfNode(fleet, name), agentlessHostOf(fleet, name)];
  const needsAgentless = !withAgent && (hasProtectedPods || (node !== undefined && deviceInfo !== undefined));
  const before = withAgent ?? (needsAgentless ? (agentless ?? newAgentlessHost(world, name)) : undefined);
  const dropped = fleet.hostsByNodeStatus
    .get(name)
    .filter(({ id }) => id !== before?.id)
    .map(({ nodeStatus: _status, ...host }) =>
      host.agentless
        ? remove('hosts', host.id)
        : put('hosts', withPluginReport(host, { ...seen, deviceInfo: undefined }).host),
    );
  if (!before) return dropped;

  const { host, problem } = withPluginReport(before, seen);
  const status = {
    name,
    state: stateOf(seen, before.nodeStatus?.state),
    switchFailed: host.chips.some(hasFailedSwitch),
  };
  const own = host.agentless && { ...WITHOUT_AGENT[status.state], probeError: problem };
  const after = { ...host, ...own, nodeStatus: status };
  return [
    ...dropped,
    ...(isDeepStrictEqual(after, fleet.hosts.get(after.id)) ? [] : [put('hosts', after)]),
    ...(problem !== null && problem !== before.pluginProblem
      ? [warn(hostSubject(after), 'BadDeviceInfo', problem)]
      : []),
  ];
});

function hasFailedSwitch({ pluginFaults = [] }: ChipRecord): boolean {
  return pluginFaults.some(({ part, level }) => part === 'switch' && level === 'SeparateNPU');
}

function stateOf({ node, excusesAbsence }: SeenNodeStatus, before: NodeStatus['state'] = 'Ready'): NodeStatus['state'] {
  if (!node) return excusesAbsence ? before : 'Gone';
  if (hasReadyCondition(node)) return 'Ready';
  return before === 'NotReady' ? before : 'Suspect';
}

/** A report that cannot be read leaves the last one in force. */
function withPluginReport(
  { pluginProblem: _problem, ...host }: HostRecord,
  seen: SeenNodeStatus,
): { host: HostRecord; problem: string | null } {
  let info: DeviceInfo | undefined;
  try {
    info = seen.deviceInfo && deviceInfoOf(seen.deviceInfo);
  } catch (error) {
    const problem = `ConfigMap ${DEVICE_INFO_PREFIX}${seen.name} cannot be read: ${whyUnreadable(error)}`;
    return { host: { ...host, pluginProblem: problem }, problem };
  }
  const chips = (host.agentless && info ? withNamedChips(host.chips, info, seen.node) : host.chips).map(
    ({ pluginFaults: _faults, ...chip }) => {
      const own = chip.vendor === 'ascend' ? info?.faults.get(physicalIdOf(chip)) : undefined;
      const pluginFaults = [...(own ?? []), ...(info?.switchFault ? [info.switchFault] : [])];
      return pluginFaults.length > 0 ? { ...chip, pluginFaults } : chip;
    },
  );
  return { host: withChips(host, chips), problem: null };
}

/** The plugin names only the chips that are free or faulty, so the rest are taken from the node's capacity. */
function withNamedChips(known: readonly ChipRecord[], { family, faults }: DeviceInfo, node?: V1Node): ChipRecord[] {
  const capacity = Math.min(amountOf(node?.status?.capacity?.[`huawei.com/${family}`]), limits.chipsPerHost);
  const ids = new Set([...Array(Math.floor(capacity)).keys(), ...faults.keys(), ...known.map(({ id }) => id)]);
  const common = {
    vendor: 'ascend' as const,
    chip: null,
    model: family,
    reportedHealth: 'OK',
    networkUp: null,
    simulated: false,
  };
  return [...ids]
    .sort((a, b) => a - b)
    .map(
      (id) => known.find((chip) => chip.id === id) ?? newChip({ ...common, card: id, logicId: id, physicalId: id }, id),
    );
}

function newAgentlessHost({ fleet, now, random }: World, node: string): HostRecord {
  let id = node;
  // An agent that is not this node's may have its name.
  while (fleet.hosts.get(id)) id += '.node';
  return {
    ...UNTRIED_HOST,
    ...{ id, uid: newId(random), createdAt: now, credentialHash: '', labels: {}, agentless: true },
    facts: { agentVersion: '', address: '', labels: {}, milliCpu: 0, memoryMiB: 0 },
    state: 'Ready',
    reason: '',
    connected: false,
    probeError: null,
    conditions: [],
    chips: [],
    judged: true,
  };
}
