// What users submit, and how its programs end.
import { job } from '../../support/cluster.mjs';

export const CHIP = 'nvidia.com/gpu';
export const CHIPS = 8;
/** By name, the chips that each may use. */
export const CAPABILITIES = { default: Infinity, research: 32, serving: 24 };
export const VCJOBS = '/apis/batch.volcano.sh/v1alpha1/namespaces/default/jobs';

const IMAGE = 'example.invalid/train:1';
const inQueue = (queue) => ({ metadata: { annotations: { 'scheduling.volcano.sh/queue-name': queue } } });

export function gangNameOf({ metadata: { labels = {} } }) {
  return labels['muster.dev/job'] ?? labels['volcano.sh/job-name'];
}

/** Submits one thing, and returns its gangs. Each ends once it has run whole for `workMs`, over all its attempts. */
export async function submit({ bed, cluster, pick }, number) {
  const kind = pick(['job', 'job', 'job', 'vcjob', 'vcjob', 'set']);
  const name = `${kind}-${number}`;
  const gang = { kind, name, replicas: pick([1, 2, 2, 3]), queue: pick(['default', 'research']), priority: 0 };
  gang.workMs = pick([10_000, 20_000, 30_000, 40_000]);
  if (kind === 'job') {
    const { replicas, queue } = gang;
    const priority = pick([0, 0, 5]);
    await cluster.apply(job(name, { image: IMAGE, chips: CHIPS, replicas, priority, podTemplate: inQueue(queue) }));
    return [{ ...gang, priority }];
  }
  if (kind === 'set') {
    const [instances, replicas] = pick([
      [2, 1],
      [1, 2],
    ]);
    const template = { image: IMAGE, chips: CHIPS, podTemplate: inQueue('serving') };
    const spec = { role: 'server', instances, replicas, template };
    await cluster.apply({ apiVersion: 'muster.dev/v1', kind: 'InstanceSet', metadata: { name }, spec });
    const instance = (_, index) => ({
      ...gang,
      set: name,
      name: `${name}-server-${index}`,
      replicas,
      queue: 'serving',
    });
    return Array.from({ length: instances }, instance);
  }
  const containers = [{ name: 'main', image: IMAGE, resources: { limits: { [CHIP]: String(CHIPS) } } }];
  await bed.api('POST', VCJOBS, {
    apiVersion: 'batch.volcano.sh/v1alpha1',
    kind: 'Job',
    metadata: { name, labels: { 'fault-scheduling': pick(['force', 'grace']) } },
    spec: {
      schedulerName: 'volcano',
      queue: gang.queue,
      priorityClassName: pick([undefined, undefined, 'urgent']),
      policies: [{ event: 'PodEvicted', action: 'RestartJob' }],
      tasks: [{ name: 'worker', replicas: gang.replicas, template: { spec: { restartPolicy: 'Never', containers } } }],
    },
  });
  return [gang];
}

/** `Succeeded`, `Failed` or undefined, in its owner's word. An instance ends with its set. */
export async function outcomeOf({ bed, cluster }, { kind, name, isDeleted }) {
  if (kind === 'set') return isDeleted ? 'Succeeded' : undefined;
  const phase =
    kind === 'job'
      ? (await cluster.get('jobs', name)).status.phase
      : (await bed.api('GET', `${VCJOBS}/${name}`)).status?.state?.phase;
  return { Succeeded: 'Succeeded', Completed: 'Succeeded', Failed: 'Failed', Aborted: 'Failed' }[phase];
}
