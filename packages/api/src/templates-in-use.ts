import { type FleetView, hasEnded } from '@muster/fleet';
import type { Manifest, Template } from '@muster/model';

export interface TemplateUse {
  /** Such as `job/train`. */
  readonly user: string;
  readonly namespace: string;
  readonly template: Template;
}

/** Every template that pods may still be started from, whose upload and secrets must therefore stay. */
export function templatesInUse(fleet: FleetView): TemplateUse[] {
  const owners = {
    job: [...fleet.jobs.values()].filter((job) => !hasEnded(job)),
    instanceset: [...fleet.instanceSets.values()],
    pool: [...fleet.pools.values()],
  };
  return Object.entries(owners).flatMap(([kind, records]) =>
    records.map(({ namespace, name, spec }) => ({ user: `${kind}/${name}`, namespace, template: spec.template })),
  );
}

/** The template from which a manifest's pods start, if it has pods. */
export function templateIn(manifest: Manifest): { namespace: string; template: Template } | undefined {
  if (!('spec' in manifest && 'template' in manifest.spec && 'namespace' in manifest.metadata)) return undefined;
  const { template } = manifest.spec;
  return 'command' in template ? { namespace: manifest.metadata.namespace, template } : undefined;
}
