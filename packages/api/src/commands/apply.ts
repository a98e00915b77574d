import type { Command } from '@muster/engine';
import { qualifiedName, sourcedRecordNamed, type Submitter, whyNotEditable, type World } from '@muster/fleet';
import { type Applied, type Manifest, refuseItems } from '@muster/model';
import { forbiddenMounts, privilegeProblems } from './admission.ts';
import { applyClaim } from './claim.ts';
import { applyHost } from './host.ts';
import { applyInstanceSet } from './instance-set.ts';
import { applyJob } from './job.ts';
import { type Outcome, refused } from './outcome.ts';
import { applyHealthPolicy, applyQuota } from './policies.ts';
import { applyPool } from './pool.ts';
import { applyScaleGroup } from './scale-group.ts';
import { missingSecrets } from './secret.ts';

/** Creates or updates all of the resources, or none. By default, as an admin. */
export function applyManifests(manifests: Manifest[], submitter: Submitter = {}): Command<Applied[]> {
  return (world) => {
    const seen = new Set<string>();
    const outcomes = manifests.map((manifest): Outcome => {
      const { kind, metadata } = manifest;
      const key = `${kind} ${'namespace' in metadata ? qualifiedName(metadata) : metadata.name}`;
      if (seen.has(key)) return { problems: [{ path: ['metadata', 'name'], message: `${key} appears twice` }] };
      seen.add(key);
      const elsewhere = whyNotEditable(sourcedRecordNamed(world.fleet, kind, metadata));
      if (elsewhere) return refused(['metadata', 'name'], `is taken: ${elsewhere}`);
      const problems = [
        ...privilegeProblems(world.fleet, manifest, false),
        ...forbiddenMounts(world.fleet, manifest),
        ...missingSecrets(world.fleet, manifest),
      ];
      return problems.length > 0 ? { problems } : applyOne(world, manifest, submitter);
    });

    const problems = outcomes.map((outcome) => ('problems' in outcome ? outcome.problems : []));
    refuseItems('conflict', problems);
    const accepted = outcomes.filter((outcome) => 'plan' in outcome);
    return {
      plan: accepted.flatMap(({ plan }) => plan),
      reply: (fleet) => accepted.map((outcome) => outcome.reply(fleet)),
    };
  };
}

export function applyOne(world: World, manifest: Manifest, submitter: Submitter): Outcome {
  switch (manifest.kind) {
    case 'Job':
      return applyJob(world, manifest, submitter);
    case 'InstanceSet':
      return applyInstanceSet(world, manifest, submitter);
    case 'Pool':
      return applyPool(world, manifest, submitter);
    case 'Claim':
      return applyClaim(world, manifest, submitter);
    case 'HealthPolicy':
      return applyHealthPolicy(world, manifest);
    case 'Quota':
      return applyQuota(world, manifest);
    case 'ScaleGroup':
      return applyScaleGroup(world, manifest);
    case 'Host':
      return applyHost(world, manifest);
  }
}
