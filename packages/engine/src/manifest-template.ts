import type { Manifest, Template } from '@muster/model';

/** The template from which a manifest's pods start, if it has pods. */
export function templateIn(manifest: Manifest): { namespace: string; template: Template } | undefined {
  if (!('spec' in manifest && 'template' in manifest.spec && 'namespace' in manifest.metadata)) return undefined;
  const { template } = manifest.spec;
  return 'command' in template ? { namespace: manifest.metadata.namespace, template } : undefined;
}
