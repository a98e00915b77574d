import { hasEnded } from '@muster/fleet';
import { checkOrders } from '../checkers/orders.ts';
import { CALM, ROUGH, STORM } from '../fault-phase.ts';
import { HOSTS, type Realm } from '../realm.ts';
import { releaseHost, withheldHosts } from '../workload.ts';
import { checkPodWrites } from './checker.ts';
import { Cluster } from './cluster.ts';
import { isForeignPod, podIdOf, OWNER } from './containers.ts';
import { CLUSTER_FAULTS } from './faults.ts';
import { checkForeignJobs, deleteForeignJobs, whyForeignUnsettled, whyFaultGoesOn } from './foreign-checker.ts';
import { FOREIGN_WORKLOAD } from './foreign-owner.ts';
import { conditionOf, hasFinalPhase, keyOf, type KubeObject, type Plural } from './objects.ts';
import { groupKeyOf } from './volcano-cycle.ts';

/** A fixed fleet whose pods are run by Kubernetes. */
export const KUBERNETES: Realm = {
  ...HOSTS,
  name: 'kubernetes',
  build: (dice, tampering) => new Cluster(dice, tampering),
  workload: [...HOSTS.workload, ...FOREIGN_WORKLOAD],
  faults: [...HOSTS.faults, ...CLUSTER_FAULTS],
  checkers: [...HOSTS.checkers.filter((checker) => checker !== checkOrders), checkPodWrites, checkForeignJobs],
  intensities: [CALM, ROUGH, ROUGH, STORM],
  whyUnsettled: (world) =>
    HOSTS.whyUnsettled(world) ?? whyObjectsUnsettled(world as Cluster) ?? whyForeignUnsettled(world as Cluster),
  deleteEverything(world) {
    HOSTS.deleteEverything(world);
    deleteForeignJobs(world as Cluster);
    // The fault under a foreign pod may have been one too many for its host.
    for (const host of withheldHosts(world)) releaseHost(world, host);
  },
  whyNotEmpty: (world) =>
    whyFaultGoesOn(world as Cluster) ??
    HOSTS.whyNotEmpty(world) ??
    whyObjectsUnsettled(world as Cluster) ??
    whyPodIsLeft(world as Cluster),
};

function whyPodIsLeft({ server, stored }: Cluster): string | null {
  const pod = server.objects.list('pods').find((each) => !stored.pods.get(podIdOf(each)));
  return pod ? `the pod ${keyOf(pod.metadata)} was left behind` : null;
}

function whyObjectsUnsettled({ server: { objects, routes }, stored, machines, owner }: Cluster): string | null {
  const own = (plural: Plural): KubeObject[] =>
    objects.list(plural).filter(({ metadata }) => metadata?.labels?.[OWNER]);
  for (const pod of objects.list('pods')) {
    if (isForeignPod(pod) && !pod.spec?.nodeName) continue;
    if (!hasFinalPhase(pod) && pod.status?.phase !== 'Running') return `${keyOf(pod.metadata)} never starts`;
  }
  for (const plural of ['podgroups', 'configmaps', 'services'] as const) {
    for (const { metadata } of own(plural)) {
      // A pod's own group is judged below.
      if (stored.pods.get(metadata?.labels?.[OWNER] ?? '')) continue;
      const job = stored.jobs.get(metadata?.labels?.[OWNER] ?? '');
      if (!job || hasEnded(job)) return `${plural} ${keyOf(metadata)} has outlived its job`;
    }
  }
  for (const { phase, namespace, name } of routes.has('podgroups') ? stored.jobs.values() : []) {
    const group = { namespace, name: `pg-${name}` };
    const hasMember = objects.list('pods').some((pod) => groupKeyOf(pod) === keyOf(group) && !hasFinalPhase(pod));
    if (phase === 'Running' && hasMember && !owner.jobs.has(name) && !objects.get('podgroups', group))
      return `${name} has no PodGroup`;
  }
  for (const { metadata } of own('podgroups')) {
    const pods = objects.list('pods').filter((pod) => groupKeyOf(pod) === keyOf(metadata));
    if (pods.every(hasFinalPhase)) return `the PodGroup ${keyOf(metadata)} sets chips aside for no pod`;
  }
  const unmarked = machines.find(({ name }) => conditionOf(objects.get('nodes', { name }), 'MusterHealthy') !== 'True');
  return unmarked ? `the Node ${unmarked.name} is not shown as healthy` : null;
}
