// One vcjob of two pods, with a maxRetry of 2, under Volcano's controller or the simulator's.
import { onTestFinished } from 'vitest';
import { Cluster } from '../../packages/simulator/src/kubernetes/cluster.ts';
import { Dice, seededRandom } from '../../packages/simulator/src/random.ts';
import { POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';

const VCJOBS = '/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs';

export async function realVcjob(bed, kubelets, policy) {
  const containers = [
    { name: 'main', image: 'example.invalid/train:1', resources: { limits: { 'huawei.com/Ascend910': '8' } } },
  ];
  const tasks = [{ name: 'worker', replicas: 2, template: { spec: { restartPolicy: 'Never', containers } } }];
  await bed.api('POST', VCJOBS, {
    apiVersion: 'batch.volcano.sh/v1alpha1',
    kind: 'Job',
    metadata: { name: 'train' },
    spec: { maxRetry: 2, policies: [policy], tasks },
  });
  // The bed has no garbage collector, and the controller would make again what is deleted before its job.
  onTestFinished(async () => {
    await bed.api('DELETE', VCJOBS);
    for (const path of [
      '/api/v1/namespaces/default/pods',
      '/api/v1/namespaces/default/configmaps',
      `${POD_GROUPS}/namespaces/default/podgroups`,
    ])
      await bed.api('DELETE', path, { gracePeriodSeconds: 0 });
  });
  const isRunning = ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp;
  return {
    pods: async () => (await bed.list('/api/v1/namespaces/default/pods')).filter(isRunning),
    group: async () => (await bed.list(`${POD_GROUPS}/podgroups`))[0],
    status: async () => (await bed.api('GET', `${VCJOBS}/train`)).status,
    annotate: (pod, annotations) => bed.api('PATCH', pathOfPod(pod), { metadata: { annotations } }),
    deletePod: (pod) => bed.api('DELETE', pathOfPod(pod), { gracePeriodSeconds: 0 }),
    fail: (pod) => kubelets.exit(pod, 1),
  };
}

export function simulatedVcjob(policy) {
  const clusters = Array.from({ length: 20 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), {}));
  const { owner, server } = clusters.find((each) => each.server.routes.has('podgroups'));
  const { objects } = server;
  const job = { name: 'train', labels: {}, replicas: 2, chips: 1, program: {}, onFailure: 'leave' };
  owner.submit({ ...job, policy: { ...policy, maxRetry: 2 } });
  const settled = (read) => () => {
    owner.reconcile();
    return read();
  };
  return {
    pods: settled(() => owner.podsOf(job)),
    group: settled(() => owner.groupOf(job)),
    status: settled(() => objects.list('vcjobs')[0].status),
    annotate: (pod, annotations) =>
      objects.update('pods', {
        ...pod,
        metadata: { ...pod.metadata, annotations: { ...pod.metadata.annotations, ...annotations } },
      }),
    deletePod: (pod) => objects.deletePod(pod, 0),
    fail: (pod) => objects.update('pods', { ...pod, status: { phase: 'Failed' } }),
  };
}
