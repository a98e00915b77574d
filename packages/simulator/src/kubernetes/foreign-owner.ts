// Someone else's jobs: what their users do, and the controller that makes their PodGroups and pods.
import type { Activity } from '../activity.ts';
import type { Dice } from '../random.ts';
import { commandOf, type Program } from '../world/program.ts';
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, GROUP, isForeignPod, podIdOf, RANK } from './containers.ts';
import { hasFinalPhase, isServing, type Kinds, type Pod } from './objects.ts';
import { type Policy, VcjobController } from './vcjob-controller.ts';

const NAMESPACE = 'guest';
/** After so many pods for each rank, the program's bug is mended, or its job would never settle. */
const BUGGY_ROUNDS = 4;

export interface ForeignJob {
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly labelsOn: 'group' | 'pods';
  readonly replicas: number;
  readonly chips: number;
  readonly program: Program;
  /** A failed pod is deleted and made again under its name, kept beside one of a new name, or left to Muster. */
  readonly onFailure: 'delete' | 'replace' | 'leave';
  /** Makes it a vcjob. */
  readonly policy?: Policy | undefined;
}

export type Submitted = ForeignJob & { uid: string; podsMade: number; vcjob?: VcjobController };

export class ForeignOwner {
  readonly jobs = new Map<string, Submitted>();
  readonly #cluster: Cluster;
  #jobsMade = 0;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  submit(job: ForeignJob): boolean {
    // A pod belongs to a group by its name alone, so the last job's pods must be gone.
    if (!this.#cluster.server.routes.has('podgroups') || this.jobs.has(job.name) || this.podsOf(job).length > 0)
      return false;
    const submitted: Submitted = { ...job, uid: `owner-${++this.#jobsMade}`, podsMade: 0 };
    this.jobs.set(job.name, submitted);
    if (job.policy) submitted.vcjob = new VcjobController(this.#cluster, submitted, job.policy);
    this.reconcile();
    return true;
  }

  delete(job: ForeignJob): boolean {
    this.jobs.get(job.name)?.vcjob?.delete();
    this.deleteGroupAndPods(job);
    return this.jobs.delete(job.name);
  }

  deleteGroupAndPods(job: ForeignJob): void {
    const { objects } = this.#cluster.server;
    const group = this.groupOf(job);
    if (group) objects.remove('podgroups', group);
    for (const pod of this.podsOf(job)) this.#deletePod(pod);
  }

  groupOf(job: ForeignJob): Kinds['podgroups'] | undefined {
    const name = this.#groupNameOf(job);
    return this.#cluster.server.objects.get('podgroups', { namespace: NAMESPACE, name });
  }

  podsOf(job: ForeignJob): Pod[] {
    const name = this.#groupNameOf(job);
    return this.#cluster.server.objects.list('pods').filter(({ metadata }) => metadata?.annotations?.[GROUP] === name);
  }

  reconcile(): void {
    const { objects } = this.#cluster.server;
    for (const job of this.jobs.values()) {
      const { name, uid, replicas, onFailure, vcjob } = job;
      if (vcjob && vcjob.phase !== 'Running') continue;
      const group = this.#groupNameOf(job);
      const ownerReferences = [{ apiVersion: 'example.com/v1', kind: vcjob ? 'Job' : 'Training', name, uid }];
      const marks = (on: string): Pod['metadata'] => ({
        namespace: NAMESPACE,
        ownerReferences,
        labels: on === job.labelsOn ? job.labels : {},
      });
      if (!this.groupOf(job))
        objects.create('podgroups', { metadata: { ...marks('group'), name: group }, spec: { minMember: replicas } });
      for (const pod of this.podsOf(job)) {
        const hasFailed = pod.status?.phase === 'Failed' && onFailure === 'delete';
        if (hasFailed || pod.metadata?.annotations?.['huawei.com/pod-status']) this.#deletePod(pod);
      }
      const staying = this.podsOf(job).filter((pod) => onFailure !== 'replace' || isServing(pod));
      for (let rank = 0; rank < replicas; rank++) {
        if (staying.some(({ metadata }) => metadata?.annotations?.[RANK] === String(rank))) continue;
        const isBuggy = job.podsMade++ < replicas * BUGGY_ROUNDS;
        const command = commandOf({ ...job.program, ...(!isBuggy && { bugChance: 0 }) });
        const resources = { limits: { [CHIP_RESOURCE]: String(job.chips) } };
        objects.create('pods', {
          metadata: {
            ...marks('pods'),
            name: `${name}-${rank}${onFailure === 'replace' ? `-${job.podsMade}` : ''}`,
            annotations: { [GROUP]: group, [RANK]: String(rank), ...vcjob?.annotations },
          },
          spec: { terminationGracePeriodSeconds: 10, containers: [{ name: 'main', command, resources }] },
        });
      }
    }
  }

  #groupNameOf({ name }: ForeignJob): string {
    const job = this.jobs.get(name);
    return job?.vcjob ? `${name}-${job.uid}` : name;
  }

  #deletePod(pod: Pod): void {
    this.#cluster.podsEndedByOthers.add(podIdOf(pod));
    this.#cluster.server.objects.deletePod(pod);
  }
}

function randomJob(dice: Dice): ForeignJob {
  const label = (name: string, ...values: string[]): object =>
    dice.chance(0.6) ? { [name]: dice.pick(values) ?? '' } : {};
  return {
    name: `theirs-${dice.between(1, 3)}`,
    labels: {
      'fault-scheduling': dice.pick(['grace', 'grace', 'grace', 'force', 'force', 'force', 'external-grace', 'off']),
      ...label('fault-retry-times', '1', '3'),
      ...label(dice.pick(['pod-rescheduling', 'pod-rescheduling', 'process-recover-enable']), 'on'),
      ...label('subHealthyStrategy', 'ignore', 'graceExit', 'forceExit', 'hotSwitch'),
    },
    labelsOn: dice.pick(['group', 'pods']),
    replicas: dice.pick([1, 2, 2, 3]),
    chips: dice.pick([1, 1, 2]),
    onFailure: dice.pick(['delete', 'replace', 'leave']),
    program: {
      runMs: dice.chance(0.7) ? null : dice.spread(1000, 40_000),
      bugChance: dice.pick([0, 0, 0.3, 1]),
      crashesAtStart: false,
      needsPeers: dice.chance(0.6),
      shutdownMs: dice.chance(0.2) ? null : dice.spread(1, 8000),
    },
  };
}

/** As Ascend's other components do. */
function markPod({ server: { objects }, dice }: Cluster): boolean {
  const pod = dice.pick(objects.list('pods').filter((each) => isForeignPod(each) && !hasFinalPhase(each)));
  if (!pod || pod.metadata?.labels?.['fault-type']) return false;
  const labels = { ...pod.metadata?.labels, 'fault-type': dice.pick(['SubHealth', 'SubHealth', 'Separate']) };
  const annotations = { ...pod.metadata?.annotations, ...(dice.chance(0.5) && { needVolcanoOpe: 'delete' }) };
  objects.update('pods', { ...pod, metadata: { ...pod.metadata, labels, annotations } });
  return true;
}

function deleteAny({ owner, dice }: Cluster): boolean {
  const job = dice.pick([...owner.jobs.values()]);
  return job !== undefined && owner.delete(job);
}

export const FOREIGN_WORKLOAD: readonly Activity[] = [
  { name: 'submit foreign job', weight: 8, perform: (world) => (world as Cluster).owner.submit(randomJob(world.dice)) },
  { name: 'mark foreign pod', weight: 2, perform: (world) => markPod(world as Cluster) },
  { name: 'delete foreign job', weight: 1, perform: (world) => deleteAny(world as Cluster) },
];
