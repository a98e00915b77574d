import { formatDuration, type Job, jobPhaseSchema, type NamedPod } from '@muster/model';
import { incidentsOf } from '../owned.ts';
import { indent } from '../output.ts';
import { incidentLines } from './incident.ts';
import { podPhase } from './pod.ts';
import { startFailureLines, templateFields } from './template.ts';
import { age, chipList, type Columns, fields, markSimulated, section, tableOf, type View, withReason } from './view.ts';

const ENDED = ['Succeeded', 'Failed'];

export const placementColumns: Columns<NamedPod> = {
  RANK: ({ rank }) => rank,
  HOST: ({ host }) => host,
  CHIPS: chipList,
};

const rankColumns: Columns<NamedPod> = {
  ...placementColumns,
  POD: ({ name }) => name,
  PHASE: podPhase,
  REASON: ({ reason }) => reason,
};

export const spareColumns: Columns<NamedPod> = {
  SPARE: ({ name }) => name,
  HOST: ({ host }) => host,
  CHIPS: chipList,
  PHASE: podPhase,
  REASON: ({ reason }) => reason,
};

export const jobView: View<Job> = {
  columns: {
    PHASE: ({ status }) => status.phase,
    READY: ready,
    CHIPS: chips,
    ATTEMPT: ({ status }) => status.attempt,
    'RETRIES LEFT': ({ status }) => status.retriesLeft,
    SPARES: (job) => warmSpares(job) || '-',
    AGE: age,
    REASON: markedReason,
  },
  summary(job) {
    const { spec, status } = job;
    const spares = spec.spares > 0 ? `, ${warmSpares(job)} spares warm` : '';
    return withReason(
      `${status.phase}, attempt ${status.attempt}, ${ready(job)} ready${spares}, chips ${chips(job)}`,
      markedReason(job),
    );
  },
  async describe(job, client) {
    const { spec, status } = job;
    const { template, recovery } = spec;
    const incidents = await incidentsOf(client, job);
    const stop = status.foreign?.annotates
      ? 'annotate'
      : recovery.mode === 'grace'
        ? `grace ${recovery.graceSeconds} s`
        : recovery.mode;
    const kept = incidents.length < status.incidents ? `the last ${incidents.length} of ${status.incidents}, ` : '';
    return [
      ...fields(job, {
        'Owned by': status.foreign && `${status.foreign.owner.kind} ${status.foreign.owner.name}, in Kubernetes`,
        'Not protected': status.foreign?.unprotected ?? '',
        Phase: status.phase,
        Reason: status.reason,
        Ready: ready(job),
        Attempt: status.attempt,
        'Retries left': `${status.retriesLeft} of ${recovery.retries}${status.phase === 'Failed' && status.retriesLeft > 0 ? ', but a job that has failed is not retried' : ''}`,
        'Reset after':
          recovery.resetAfterSeconds > 0
            ? `${formatDuration(recovery.resetAfterSeconds * 1000)} of healthy running`
            : 'never',
        'Fail on': recovery.failOn.map((code) => `exit code ${code}`).join(', '),
        Completion:
          spec.completion === 'leader' ? 'leader, when rank 0 has succeeded' : 'all, when every rank has succeeded',
        Priority: spec.priority,
        Slice: template.slice,
        Domain: spec.topology && `${spec.topology.domain}, ${spec.topology.required ? 'required' : 'preferred'}`,
        Preempted: status.victims.join(', '),
        ...templateFields(template, chips(job)),
        Recovery: `restart ${recovery.restart}, ${stop}, on disconnect ${recovery.onDisconnect}`,
        'Stop signal': recovery.signal,
        'Warm spares': warmSpares(job),
        Successors: template.preload ? `${status.successors.waiting} of ${status.successors.total} waiting` : '',
        'Spares reason': status.sparesReason,
      }),
      ...section('Ranks', tableOf(rankColumns, status.pods)),
      ...section('Spares', tableOf(spareColumns, status.spares)),
      ...section('Last spare failure', startFailureLines(status.lastSpareFailure)),
      ...section(
        `Incidents (${kept}newest first)`,
        incidents.flatMap((incident) => [`${incident.metadata.name}:`, ...indent(incidentLines(incident))]),
      ),
    ];
  },
  preview: ({ status }) =>
    status.pods.length > 0
      ? [
          ...tableOf(placementColumns, status.pods),
          ...status.victims.map((victim) => `preempts ${victim}`),
          ...status.spares.map((spare) => `spare on ${spare.host}, chips ${chipList(spare)}`),
          ...(status.sparesReason === '' ? [] : [`spares: ${status.sparesReason}`]),
        ]
      : [withReason(status.phase === 'Pending' ? 'would wait' : status.phase, status.reason)],
  wait: {
    states: jobPhaseSchema.options,
    byDefault: 'Succeeded',
    final: ENDED,
    statesOf: ({ status }) => [status.phase],
  },
};

export function hasEnded({ status }: Job): boolean {
  return ENDED.includes(status.phase);
}

function markedReason({ status: { foreign, reason } }: Job): string {
  if (!foreign) return reason;
  const kind = foreign.controlled ? foreign.owner.kind : 'PodGroup';
  return foreign.unprotected === null
    ? `[protected ${kind}] ${reason}`
    : `[unprotected ${kind}] ${foreign.unprotected}`;
}

function ready({ spec, status }: Job): string {
  return `${status.pods.filter((pod) => pod.ready).length}/${spec.replicas}`;
}

/** `1/2`, or nothing for a job that asks for none. */
function warmSpares({ spec, status }: Job): string {
  return spec.spares === 0 ? '' : `${status.spares.filter(({ phase }) => phase === 'Waiting').length}/${spec.spares}`;
}

function chips({ spec: { replicas, template }, status }: Job): string {
  if (template.chips === 0) return 'none';
  const simulated = status.pods.some((pod) => pod.simulated);
  return markSimulated(
    status.foreign?.chips ? `${status.foreign.chips} in all` : `${replicas} x ${template.chips}`,
    simulated,
  );
}
