import { newId, quotaView, type World } from '@muster/fleet';
import { count, type QuotaManifest, sum } from '@muster/model';
import { type Outcome, stored } from './outcome.ts';

export function applyQuota(
  { fleet, now, random }: World,
  { metadata: { name, labels }, spec }: QuotaManifest,
): Outcome {
  const existing = fleet.quotas.get(name);
  const quota = { id: name, uid: newId(random), createdAt: now, ...existing, labels, spec };
  return stored('quotas', existing, quota, (after, record) => {
    const promised = sum([...after.quotas.values()].map((each) => each.spec.chips));
    const chips = sum([...after.hosts.values()].map((host) => host.chips.length));
    return {
      resource: quotaView(after, record),
      warnings: promised > chips ? [`the quotas promise ${count(promised, 'chip')}, and the fleet has ${chips}`] : [],
    };
  });
}
