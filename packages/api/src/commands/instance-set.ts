import { type InstanceSetRecord, newId, qualifiedName, type Rights, type World } from '@muster/fleet';
import { instanceName, type InstanceSetManifest } from '@muster/model';
import { revisionOf } from '@muster/pools';
import { instanceSetView } from '../views/instance-sets.ts';
import { type Outcome, refused, stored } from './outcome.ts';
import { priorityWarnings, submittedBy } from './rights.ts';

export function applyInstanceSet(
  { fleet, now, random }: World,
  { metadata, spec: given }: InstanceSetManifest,
  submitter: Rights,
): Outcome {
  const { namespace, name, labels } = metadata;
  const [existing] = fleet.instanceSetsByName.get(qualifiedName(metadata));
  const spec = { ...given, service: given.service ?? name };
  const firstName = instanceName({ ...spec, index: 0 });
  const rival = [...fleet.instanceSets.values()].find(
    (other) =>
      other !== existing && other.namespace === namespace && instanceName({ ...other.spec, index: 0 }) === firstName,
  );
  if (rival)
    return refused(['spec', 'role'], `would name its first instance ${firstName}, as instance set ${rival.name} does`);

  const { service, role, replicas, template, topology, leader, recovery } = spec;
  const revision = revisionOf({
    service,
    role,
    replicas,
    template,
    topology,
    leader,
    // As for a job, a change between `freeze` and `keep` waits for the next pods.
    onDisconnect: recovery.onDisconnect === 'stop' ? 'stop' : 'keep',
    // Stored revisions leave the default out, and a set must not roll for it.
    signal: recovery.signal === 'SIGTERM' ? undefined : recovery.signal,
  });
  const set: InstanceSetRecord = {
    id: newId(random),
    namespace,
    name,
    createdAt: now,
    ...existing,
    labels,
    spec,
    revision,
  };
  return stored('instanceSets', existing, submittedBy(submitter, existing, set), instanceSetView, (_after, record) =>
    priorityWarnings(record),
  );
}
