// What goes wrong in a cluster, besides all that goes wrong with hosts.
import { type Fault, instant, type Mend } from '../faults/fault.ts';
import type { Policy } from './admission.ts';
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, isForeignPod, podIdOf } from './containers.ts';
import type { Kubelet } from './kubelet.ts';
import type { Plural, Pod } from './objects.ts';
import { pinOf } from './volcano-cycle.ts';

type Inject = (cluster: Cluster, kubelet: Kubelet) => Mend | null;

/** One that takes a kubelet strikes its host. */
function fault(name: string, weight: number, lastsMs: Fault['lastsMs'], strike: Inject): Fault {
  const inject: Fault['inject'] = (world, machine) => {
    const kubelet = (world as Cluster).kubelets.get(machine.name);
    return kubelet ? strike(world as Cluster, kubelet) : null;
  };
  return { name, weight, lastsMs, reach: strike.length > 1 ? 'host' : 'fleet', inject };
}

export const CLUSTER_FAULTS: readonly Fault[] = [
  fault('lagging watch', 6, [500, 40_000], (cluster) => cluster.server.routes.get(anyKind(cluster))?.cut() ?? null),
  fault('closed watch', 2, [1, 1], (cluster) => instant(cluster.server.resetWatches(anyKind(cluster)))),
  fault('expired watch', 4, [500, 40_000], (cluster) => {
    const kind = anyKind(cluster);
    const mend = cluster.server.routes.get(kind)?.cut();
    return () => {
      cluster.server.objects.compact();
      const wasWatched = cluster.server.resetWatches(kind);
      mend?.();
      return wasWatched;
    };
  }),
  fault('API server outage', 2, [500, 40_000], (cluster) => {
    cluster.server.resetWatches();
    return cluster.server.faults.begin('down');
  }),
  fault('slow API server', 3, [2000, 40_000], (cluster) => cluster.server.faults.begin('slow')),
  fault('refused writes', 3, [1000, 30_000], (cluster) => cluster.server.faults.begin('refuses writes')),
  fault('writes without an answer', 4, [1000, 40_000], (cluster) => cluster.server.faults.begin('loses answers')),
  fault('pods denied', 2, [1000, 40_000], ({ dice, server: { admission } }) => {
    // No dry run shows the denial of a later rank.
    const rank = dice.pick([undefined, '1']);
    const policy: Policy = (pod) =>
      !isForeignPod(pod) && (rank === undefined || pod.metadata?.labels?.['muster.dev/rank'] === rank)
        ? 'denied'
        : undefined;
    admission.policies.add(policy);
    return () => void admission.policies.delete(policy);
  }),
  fault('tight ResourceQuota', 2, [2000, 60_000], ({ dice, server: { objects } }) => {
    const metadata = { namespace: 'default', name: 'chips' };
    if (objects.get('resourcequotas', metadata)) return null;
    const hard = { [`requests.${CHIP_RESOURCE}`]: String(dice.pick([0, 2, 4, 8])) };
    const quota = objects.create('resourcequotas', { metadata, spec: { hard } });
    return () => void objects.remove('resourcequotas', quota);
  }),
  fault('closed queue', 1, [1000, 40_000], ({ server: { objects } }) => {
    const queue = objects.get('queues', { name: 'default' });
    if (queue?.status?.state !== 'Open') return null;
    objects.update('queues', { ...queue, status: { state: 'Closed' } });
    return () => void objects.update('queues', queue);
  }),
  fault('conflicting write', 2, [1, 1], ({ dice, server: { objects } }) => {
    const map = dice.pick(objects.list('configmaps'));
    if (map) objects.update('configmaps', map);
    return instant(map !== undefined);
  }),
  fault("job's object deleted", 2, [1, 1], ({ dice, server: { objects } }) => {
    const plural = dice.pick(['configmaps', 'podgroups'] as const);
    const object = dice.pick(objects.list(plural));
    if (object) objects.remove(plural, object);
    return instant(object !== undefined);
  }),
  fault('pod evicted', 3, [1, 1], (cluster) => deleteOne(cluster, cluster.server.objects.list('pods'))),
  fault('forced deletion', 4, [1, 1], (cluster) => deleteOne(cluster, cluster.server.objects.list('pods'), 0)),
  fault('new pod forced out', 2, [200, 5000], (cluster) =>
    atNextPod(cluster, (pod) => cluster.clock.after(cluster.dice.spread(1, 2000), () => forceOut(cluster, pod))),
  ),
  fault('pod forced out behind its kubelet', 1, [2000, 10_000], (cluster) =>
    atNextPod(cluster, (pod, kubelet) => {
      if (kubelet.startsAfterMs > 0) return;
      kubelet.startsAfterMs = 1500;
      cluster.clock.after(700, () => {
        kubelet.startsAfterMs = 0;
        cluster.clock.after(cluster.dice.between(1000, 4000), kubelet.cutOff());
        forceOut(cluster, pod);
      });
    }),
  ),
  fault('node cordoned behind a lagging watch', 1, [2000, 10_000], (cluster) =>
    atNextPod(cluster, (_, kubelet) => {
      const mendWatch = cluster.server.routes.get('pods')?.cut();
      cluster.clock.after(cluster.dice.spread(1, 1000), () => {
        const uncordon = cordon(cluster, kubelet);
        cluster.clock.after(1000, () => [uncordon?.(), mendWatch?.()]);
      });
    }),
  ),
  fault('slow pod starts', 2, [1000, 40_000], ({ dice }, kubelet) => {
    if (kubelet.startsAfterMs > 0) return null;
    const admittedBefore = kubelet.admissions;
    kubelet.startsAfterMs = dice.between(200, 8000);
    return () => {
      kubelet.startsAfterMs = 0;
      return kubelet.admissions > admittedBefore;
    };
  }),
  fault('node not ready', 3, [1000, 60_000], (_, kubelet) => kubelet.cutOff()),
  fault('node cordoned', 1, [1000, 40_000], cordon),
  fault('kubelet turns pods away', 1, [1000, 20_000], (_, kubelet) => {
    if (kubelet.rejects) return null;
    kubelet.rejects = true;
    return () => {
      kubelet.rejects = false;
    };
  }),
];

function cordon({ server: { objects } }: Cluster, kubelet: Kubelet): Mend | null {
  if (kubelet.node.spec?.unschedulable) return null;
  objects.update('nodes', { ...kubelet.node, spec: { ...kubelet.node.spec, unschedulable: true } });
  return () => void objects.update('nodes', { ...kubelet.node, spec: { ...kubelet.node.spec, unschedulable: false } });
}

/** Strikes as Muster creates its next pod, if it does before the mend. */
function atNextPod({ server, kubelets }: Cluster, strike: (pod: Pod, kubelet: Kubelet) => unknown): Mend {
  let hasStruck = false;
  const stopListening = server.objects.listen(({ plural, type, object }) => {
    const kubelet = plural === 'pods' && type === 'ADDED' && !hasStruck && kubelets.get(pinOf(object) ?? '');
    if (!kubelet) return;
    hasStruck = true;
    strike(object, kubelet);
  });
  return () => {
    stopListening();
    return hasStruck;
  };
}

function forceOut(cluster: Cluster, { metadata }: Pod): void {
  deleteOne(
    cluster,
    cluster.server.objects.list('pods').filter((pod) => pod.metadata?.uid === metadata?.uid),
    0,
  );
}

function anyKind({ dice }: Cluster): Plural {
  return dice.pick(['pods', 'pods', 'pods', 'nodes', 'configmaps', 'podgroups'] as const);
}

function deleteOne({ dice, server, podsEndedByOthers }: Cluster, pods: Pod[], graceSeconds?: number): Mend | null {
  const pod = dice.pick(pods);
  if (!pod) return null;
  podsEndedByOthers.add(podIdOf(pod));
  server.objects.deletePod(pod, graceSeconds);
  return instant(true);
}
