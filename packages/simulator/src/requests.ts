// How users' requests are made, each with what its acknowledgement promises of the stored state.
import { applyManifests, deleteResource } from '@muster/api';
import { type FleetView, qualifiedName, type Rights } from '@muster/fleet';
import {
  API_VERSION,
  DEFAULT_NAMESPACE,
  type Kind,
  type Manifest,
  manifestSchema,
  parse,
  type Reference,
} from '@muster/model';
import type { World } from './world/world.ts';

export function manifestOf(kind: Kind, metadata: Omit<Reference, 'kind'>, spec: unknown): Manifest {
  return parse(manifestSchema, { apiVersion: API_VERSION, kind, metadata, spec });
}

/** Such as `job guest/train` or `pool warm`. Only jobs are spread over namespaces. */
function subjectOf({ kind, namespace = DEFAULT_NAMESPACE, name }: Reference): string {
  return `${kind.toLowerCase()} ${kind === 'Job' ? qualifiedName({ namespace, name }) : name}`;
}

/** The record that `find` returns must from then on have this very spec. */
export function applySpec(
  { coordinator }: World,
  { kind, ...metadata }: Reference,
  spec: unknown,
  find: (fleet: FleetView) => { spec: object } | undefined,
  submitter?: Rights,
): boolean {
  const manifest = manifestOf(kind, metadata, spec);
  const [subject, text] = [subjectOf({ kind, ...metadata }), textOf('spec' in manifest ? manifest.spec : undefined)];
  return coordinator.request(applyManifests([manifest], submitter), {
    summary: `apply ${subject} ${text}`,
    subject,
    holds: (fleet) => textOf(find(fleet)?.spec) === text,
  });
}

export function deleteNamed(
  { coordinator }: World,
  reference: Reference,
  isGone: (fleet: FleetView) => boolean,
): boolean {
  const subject = subjectOf(reference);
  return coordinator.request(deleteResource(reference), { summary: `delete ${subject}`, subject, holds: isGone });
}

const texts = new WeakMap<object, string>();

/** As JSON. Every spec is compared after every commit, and few of them change. */
function textOf(spec: object | undefined): string | undefined {
  if (spec && !texts.has(spec)) texts.set(spec, JSON.stringify(spec));
  return spec && texts.get(spec);
}

/** The key of a name in the default namespace. */
export function defaultKeyOf(name: string): string {
  return qualifiedName({ namespace: DEFAULT_NAMESPACE, name });
}
