import { cordonSchema, countEach, type Host, hostStateSchema } from '@muster/model';
import { findingColumns, findingsOf } from './findings.ts';
import { age, type Columns, fields, markSimulated, pairs, section, tableOf, type View, withReason } from './view.ts';

type Chip = Host['status']['chips'][number];

const chipColumns: Columns<Chip> = {
  ID: ({ id }) => id,
  MODEL: ({ model, simulated }) => markSimulated(model, simulated),
  HEALTH: ({ health }) => health,
  LINK: ({ networkUp, networkHealthy }) =>
    networkHealthy ? (networkUp ? 'up' : '-') : networkUp ? 'unsteady' : 'down',
  ALLOCATED: ({ allocated }) => allocated,
  HOLDERS: ({ pods }) => pods.join(', ') || '-',
  REASON: ({ reason }) => reason,
};

export const hostView: View<Host> = {
  columns: {
    STATE: (host) => statesOf(host).join(','),
    HEALTH: health,
    CHIPS: models,
    HEALTHY: healthy,
    FREE: free,
    AGE: age,
    REASON: reason,
  },
  summary: (host) =>
    withReason(
      `${statesOf(host).join(', ')}, chips ${models(host)}, ${healthy(host)} healthy, ${free(host)} free`,
      reason(host),
    ),
  describe(host) {
    const { status } = host;
    return [
      ...fields(host, {
        Labels: pairs(status.labels),
        State: status.state,
        Reason: status.reason,
        Health: status.health,
        'Takes new work': status.schedulable ? (status.lastChoice ? 'as a last choice' : 'yes') : 'no',
        'Probe error': status.probeError,
        Address: status.address,
        Witnesses: status.witnesses.join(', '),
        SSH: status.ssh,
        'Agent version': `${status.agentVersion}${status.agentTooOld ? ', too old for some work' : ''}`,
        Containers: status.containers && `${status.containers.engine} ${status.containers.version}`,
        'Allowed mounts': status.containers?.allowedMounts.join(', '),
        CPU: `${status.milliCpu.allocated / 1000} of ${status.milliCpu.total / 1000} cores allocated`,
        Memory: `${status.memoryMiB.allocated} of ${status.memoryMiB.total} MiB allocated`,
      }),
      ...section('Chips', tableOf(chipColumns, status.chips)),
      ...section('Faults', tableOf(findingColumns, findingsOf(host))),
    ];
  },
  wait: {
    states: [...hostStateSchema.options, ...cordonSchema.shape.state.options, 'Quarantined'],
    byDefault: 'Ready',
    mayAppear: true,
    statesOf,
  },
};

function statesOf({ status: { state, cordon, quarantine } }: Host): string[] {
  return [state, ...(cordon ? [cordon.state] : []), ...(quarantine ? ['Quarantined'] : [])];
}

/** `8 x 910B3 (simulated)`. */
function models({ status }: Host): string {
  const counts = countEach(status.chips.map(({ model, simulated }) => markSimulated(model, simulated)));
  return [...counts].map(([name, amount]) => `${amount} x ${name}`).join(', ') || 'none';
}

/** The API's word has no value for a host that keeps its work and takes no more. */
function health({ status }: Host): string {
  const isDegraded = status.conditions.some(({ severity }) => severity === 'Degraded');
  return isDegraded && status.health === 'Healthy' ? 'Degraded' : status.health;
}

function healthy({ status }: Host): number {
  return status.chips.filter(({ health }) => health === 'Healthy').length;
}

function free({ status }: Host): number {
  return status.chips.filter(({ offered, allocated }) => offered && allocated === 0).length;
}

/** The host's own reason, or else what is wrong with its first sick chip, or else with its engine or its agent. */
function reason({ status }: Host): string {
  const sick = status.chips.find(({ health }) => health !== 'Healthy');
  const check = status.conditions.find(({ severity }) => severity !== 'Note');
  const own =
    status.reason || status.probeError || status.quarantine?.reason || check?.message || status.cordon?.reason;
  const age = status.agentTooOld ? 'its agent is too old for some work; see muster host upgrade' : '';
  return own || (sick ? withReason(`chip ${sick.id}`, sick.reason) : (status.containers?.problem ?? age));
}
