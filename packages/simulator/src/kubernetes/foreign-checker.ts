// What must hold for someone else's jobs. That their faults are real and their retries rightly spent is checked as for any job.
import type { V1DeleteOptions } from '@kubernetes/client-node';
import { historyOf, openIncident, type PodRecord } from '@muster/fleet';
import { changesTo, type Checker } from '../checkers/checker.ts';
import { type Cluster, GRACE_OVER_SECONDS } from './cluster.ts';
import { chipIdsOf, GROUP, podIdOf } from './containers.ts';
import type { ForeignJob } from './foreign-owner.ts';
import { hasFinalPhase, isServing, type Pod } from './objects.ts';
import type { Request } from './verbs.ts';
import { pinOf } from './volcano-cycle.ts';

const EXPIRES_AFTER_MS = 300_000;

function isProtected({ labels }: ForeignJob): boolean {
  return labels['fault-scheduling'] !== 'off';
}

export const checkForeignJobs: Checker = (world, report) => {
  const fail = (violation: string): void => report(`[foreign jobs] ${violation}`);
  const { server, stored, owner, coordinator, clock } = world as Cluster;
  const recordOf = (pod: Pod): PodRecord | undefined =>
    [...stored.pods.values()].find((each) => each.kubernetes?.uid === podIdOf(pod));
  /** By the UIDs of host and pod, since deleting a host gives up the pods on it. */
  const heardOf = new Set<string>();
  const openedAt = new Map<string, number>();

  function checkRemoval({ method, name, body }: Request, pod: Pod, { labels }: ForeignJob): void {
    const { gracePeriodSeconds, preconditions, metadata } = body as V1DeleteOptions & Pod;
    if (((preconditions ?? metadata)?.uid ?? podIdOf(pod)) !== podIdOf(pod)) return;
    const record = recordOf(pod);
    const [incident] = record?.stop ? historyOf(stored, record.owner.uid) : [];
    if (!incident) return fail(`${name} was removed without a stored fault`);
    const mode = labels['fault-scheduling'] ?? 'off';
    if (mode === 'off' || mode.startsWith('external') !== (method === 'PATCH'))
      fail(`${name} got a ${method} under fault-scheduling: ${mode}`);
    const mayForce =
      mode === 'force' ||
      (labels.subHealthyStrategy !== 'graceExit' && incident.faults[0]?.reason === 'SubHealthFault') ||
      coordinator.now() - incident.openedAt >= GRACE_OVER_SECONDS * 1000;
    if (gracePeriodSeconds === 0 && !mayForce && !hasFinalPhase(pod)) fail(`${name} was forced out within its grace`);
  }

  /** Two schedulers can choose one chip at once, so this holds only for a pod that Muster has heard of. */
  function checkChips(pod: Pod): void {
    const host = stored.hosts.get(pod.spec?.nodeName ?? pinOf(pod) ?? '');
    for (const { id, name, chips } of world.liveProcesses) {
      const isShared = chips.some((chip) => chipIdsOf(pod).includes(chip));
      if (isShared && heardOf.has(`${host?.uid} ${id}`))
        fail(`${pod.metadata?.name} was given a chip that ${name} holds`);
    }
  }

  server.onWrite.push((request) => {
    if (request.plural !== 'pods') return;
    if (request.method === 'POST') return checkChips(request.body as Pod);
    const pod = server.objects.get('pods', request);
    const job = owner.jobs.get(pod?.metadata?.annotations?.[GROUP] ?? '');
    if (pod && job) checkRemoval(request, pod, job);
  });

  return {
    ofStore: [heardOf],
    observe(event) {
      for (const { after: host } of changesTo('hosts', event))
        for (const { uid } of host?.otherPods ?? []) heardOf.add(`${host?.uid} ${uid}`);
      for (const { before, after: pod } of changesTo('pods', event)) {
        const host = pod?.kind === 'foreign' && !before && stored.hosts.get(pod.host);
        if (host && host.node) heardOf.add(`${host.uid} ${pod.kubernetes?.uid}`);
      }
      for (const { id, before, after } of changesTo('incidents', event)) {
        if (!before) openedAt.set(id, clock.now());
        const job = after?.stage === 'Expired' && before?.stage !== 'Expired' && owner.jobs.get(after.jobName);
        // A clock that is set ahead also ends one.
        if (job && isUp(world as Cluster, job) && clock.now() - (openedAt.get(id) ?? 0) >= EXPIRES_AFTER_MS)
          fail(`the incident of ${job.name} stayed open until it expired, though every pod was up`);
      }
    },
  };
};

function isUp({ owner }: Cluster, job: ForeignJob): boolean {
  return owner.podsOf(job).filter((pod) => isServing(pod) && pod.status).length >= job.replicas;
}

export function whyForeignUnsettled(cluster: Cluster): string | null {
  for (const job of [...cluster.owner.jobs.values()].filter(isProtected)) {
    const record = [...cluster.stored.jobs.values()].find(({ name }) => name === job.name);
    if (!record) return `${job.name} is not protected`;
    const pods = cluster.owner.podsOf(job).filter(isServing);
    const state = `${job.name} is ${record.phase} (${record.reason})`;
    if (isUp(cluster, job)) {
      const phase = pods.every(hasFinalPhase) ? 'Succeeded' : 'Running';
      if (record.phase !== phase || openIncident(cluster.stored, record.id))
        return `${state}, but its pods are ${phase}`;
      const marked = pods.find((pod) => !hasFinalPhase(pod) && mustGo(pod, job));
      if (marked) return `${state}, and keeps ${marked.metadata?.name}, which is marked as faulty`;
    } else if (pods.length < job.replicas && record.retriesLeft > 0) return `${state}, and keeps a failed pod`;
  }
  return null;
}

function mustGo({ metadata }: Pod, { labels: { subHealthyStrategy = 'ignore' } }: ForeignJob): boolean {
  const mark = metadata?.labels?.['fault-type'];
  const isAwaited = subHealthyStrategy === 'hotSwitch' && !metadata?.annotations?.needVolcanoOpe;
  return mark === 'Separate' || (mark === 'SubHealth' && subHealthyStrategy !== 'ignore' && !isAwaited);
}

const lastingFaults = new WeakMap<Cluster, { pod: Pod; mend(): void } | undefined>();

/**
 * Other faults end by themselves, whether Muster acts or not. So before the jobs are deleted, one pod's chip or node
 * fails for as long as the pod stays.
 */
export function deleteForeignJobs(cluster: Cluster): void {
  if (!lastingFaults.has(cluster)) lastingFaults.set(cluster, beginLastingFault(cluster));
  if (whyFaultGoesOn(cluster)) return;
  lastingFaults.get(cluster)?.mend();
  lastingFaults.set(cluster, undefined);
  for (const job of cluster.owner.jobs.values()) cluster.owner.delete(job);
}

export function whyFaultGoesOn(cluster: Cluster): string | null {
  const { metadata } = lastingFaults.get(cluster)?.pod ?? {};
  const now = metadata && cluster.server.objects.get('pods', metadata)?.metadata;
  return now && now.uid === metadata.uid ? `${now.name} stays on a failed chip or a dead node` : null;
}

function beginLastingFault(cluster: Cluster): { pod: Pod; mend(): void } | undefined {
  const { owner, dice, kubelets, processes, clock } = cluster;
  const jobs = [...owner.jobs.values()].filter((job) => isProtected(job) && isUp(cluster, job) && !job.program.runMs);
  const job = dice.pick(jobs);
  const pod = job && dice.pick(owner.podsOf(job).filter(isServing));
  const process = pod && processes.get(podIdOf(pod));
  const kubelet = kubelets.get(process?.host ?? '');
  if (!pod || !kubelet || process?.program.bugChance !== 0) return undefined;
  cluster.emit({ type: 'acted', name: 'lasting fault under a foreign pod' });
  // Only a forced deletion gets a pod off a dead node, and an external controller here forces none.
  if (dice.chance(0.5) && !job.labels['fault-scheduling']?.startsWith('external'))
    return { pod, mend: kubelet.cutOff() };
  const [chip = 0] = process.chips;
  cluster.failChip(kubelet.machine, chip, { symptom: 'Critical', showsAt: clock.now(), crashesPrograms: false });
  return { pod, mend: () => cluster.repairChip(kubelet.machine, chip) };
}
