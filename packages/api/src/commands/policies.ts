// The operator's rules for the whole fleet.
import { newId, type World } from '@muster/fleet';
import { count, type HealthPolicyManifest, type QuotaManifest, sum } from '@muster/model';
import { policyView, quotaView } from '../views/views.ts';
import { type Outcome, stored } from './outcome.ts';

export function applyHealthPolicy({ fleet, now, random }: World, { metadata, spec }: HealthPolicyManifest): Outcome {
  const existing = fleet.policies.get(metadata.name);
  const policy = { id: metadata.name, uid: newId(random), createdAt: now, ...existing, labels: metadata.labels, spec };
  return stored('policies', existing, policy, (_after, record) => policyView(record));
}

export function applyQuota({ fleet, now, random }: World, { metadata, spec }: QuotaManifest): Outcome {
  const existing = fleet.quotas.get(metadata.name);
  const quota = { id: metadata.name, uid: newId(random), createdAt: now, ...existing, labels: metadata.labels, spec };
  return stored('quotas', existing, quota, quotaView, (after) => {
    const promised = sum([...after.quotas.values()].map((each) => each.spec.chips));
    const chips = sum([...after.hosts.values()].map((host) => host.chips.length));
    return promised > chips ? [`the quotas promise ${count(promised, 'chip')}, and the fleet has ${chips}`] : [];
  });
}
