import {
  currentPods,
  type FleetView,
  type InstanceJob,
  type InstanceSetRecord,
  instancesOf,
  isServing,
  qualifiedName,
} from '@muster/fleet';
import { instanceName, type InstanceSet } from '@muster/model';
import { envelope } from './envelope.ts';
import { namedPodView } from './views.ts';

export function instanceSetView(fleet: FleetView, set: InstanceSetRecord): InstanceSet {
  const jobs = instancesOf(fleet, set.id);
  const serving = new Set(jobs.filter((job) => isServing(fleet, job)));
  const instances = jobs.map((job) => ({
    index: job.instance.index,
    job: job.name,
    phase: job.instance.leavingSince === null ? job.phase : ('Leaving' as const),
    ready: serving.has(job),
    revision: job.instance.revision,
    reason: job.phase === 'Running' && !serving.has(job) ? whyNotServing(job) : job.reason,
  }));
  const unready = instances.find(({ ready }) => !ready);
  return {
    ...envelope('InstanceSet', set),
    spec: set.spec,
    status: {
      ready: serving.size,
      updated: instances.filter(({ revision }) => revision === set.revision).length,
      revision: set.revision,
      reason: unready ? `${unready.job} is ${unready.phase}: ${unready.reason}` : whyIncomplete(fleet, set),
      endpoints: [...serving].flatMap((job) =>
        currentPods(fleet, job)
          .slice(0, 1)
          .map((leader) => namedPodView(fleet, leader))
          .map(({ address, port, ports }) => ({ index: job.instance.index, address, port, ports })),
      ),
      instances,
    },
  };
}

function whyNotServing({ instance }: InstanceJob): string {
  return instance.leavingSince === null ? 'a pod fails its readiness check' : 'out of the endpoints, and about to stop';
}

function whyIncomplete(fleet: FleetView, { id, namespace, spec }: InstanceSetRecord): string {
  for (let index = 0; index < spec.instances; index++) {
    const name = instanceName({ ...spec, index });
    const [job] = fleet.jobsByName.get(qualifiedName({ namespace, name }));
    if (job && job.instance?.setId !== id) return `another job is named ${name}`;
  }
  return '';
}
