import { hasEnded } from '@muster/fleet';
import { checkOrders } from '../checkers/orders.ts';
import { HOSTS, type Realm } from '../realm.ts';
import { CALM, ROUGH, STORM } from '../turmoil.ts';
import { checkPodWrites } from './checker.ts';
import { Cluster } from './cluster.ts';
import { podIdOf } from './containers.ts';
import { CLUSTER_FAULTS } from './faults.ts';
import { hasFinalPhase, keyOf } from './objects.ts';

const OWNER = 'muster.dev/owner-uid';

/** A fixed fleet whose pods are run by Kubernetes. */
export const KUBERNETES: Realm = {
  ...HOSTS,
  name: 'kubernetes',
  build: (dice, tampering) => new Cluster(dice, tampering),
  faults: [...HOSTS.faults, ...CLUSTER_FAULTS],
  checkers: [...HOSTS.checkers.filter((checker) => checker !== checkOrders), checkPodWrites],
  intensities: [CALM, ROUGH, ROUGH, STORM],
  whyUnsettled: (world) => HOSTS.whyUnsettled(world) ?? whyObjectsUnsettled(world as Cluster),
  whyNotEmpty: (world) =>
    HOSTS.whyNotEmpty(world) ?? whyObjectsUnsettled(world as Cluster) ?? whyPodIsLeft(world as Cluster),
};

function whyPodIsLeft({ server, stored }: Cluster): string | null {
  const pod = server.objects.list('pods').find((each) => !stored.pods.get(podIdOf(each)));
  return pod ? `the pod ${keyOf(pod.metadata)} was left behind` : null;
}

function whyObjectsUnsettled({ server: { objects, routes }, stored, machines }: Cluster): string | null {
  for (const pod of objects.list('pods')) {
    if (!hasFinalPhase(pod) && pod.status?.phase !== 'Running') return `${keyOf(pod.metadata)} never starts`;
  }
  for (const plural of ['podgroups', 'configmaps', 'services'] as const) {
    for (const { metadata } of objects.list(plural)) {
      const job = stored.jobs.get(metadata?.labels?.[OWNER] ?? '');
      if (!job || hasEnded(job)) return `${plural} ${keyOf(metadata)} has outlived its job`;
    }
  }
  for (const { phase, namespace, name } of routes.has('podgroups') ? stored.jobs.values() : []) {
    if (phase === 'Running' && !objects.get('podgroups', { namespace, name: `pg-${name}` }))
      return `${name} has no PodGroup`;
  }
  for (const { metadata } of objects.list('podgroups')) {
    const pods = objects.list('pods').filter((pod) => pod.metadata?.labels?.[OWNER] === metadata?.labels?.[OWNER]);
    if (pods.every(hasFinalPhase)) return `the PodGroup ${keyOf(metadata)} sets chips aside for no pod`;
  }
  const unmarked = machines.find(({ name }) => {
    const conditions = objects.get('nodes', { name })?.status?.conditions;
    return conditions?.find(({ type }) => type === 'MusterHealthy')?.status !== 'True';
  });
  return unmarked ? `the Node ${unmarked.name} is not shown as healthy` : null;
}
