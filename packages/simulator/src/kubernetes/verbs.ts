// What the API server does with a request that has reached it.
import type { V1DeleteOptions } from '@kubernetes/client-node';
import { ApiError, type Call, type Method } from '@muster/kubernetes';
import type { Admission } from './admission.ts';
import type { KubeNode, KubeObject, Objects, Plural, Pod } from './objects.ts';
import { webhookRefusalOf } from './volcano-cycle.ts';

const PATH = /^(?:\/api\/v1|\/apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?/;

export interface Request {
  readonly method: Method;
  readonly plural: Plural;
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly query: NonNullable<Call['query']>;
  readonly body: unknown;
}

export function requestOf(method: Method, path: string, { query = {}, body }: Call = {}): Request {
  const [, namespace, named, name] = PATH.exec(path) ?? [];
  const plural = path.startsWith('/apis/batch.volcano.sh/') ? 'vcjobs' : named;
  return { method, plural: plural as Plural, namespace, name, query, body: body && JSON.parse(JSON.stringify(body)) };
}

/** Muster's only selector asks that a label be there. */
export function selects({ namespace, query: { labelSelector } }: Request, { metadata }: KubeObject): boolean {
  const isLabelled = labelSelector === undefined || metadata?.labels?.[labelSelector] !== undefined;
  return isLabelled && (namespace === undefined || namespace === metadata?.namespace);
}

export function serve({ objects, admission }: { objects: Objects; admission?: Admission }, request: Request): object {
  const { method, plural, namespace, name, body } = request;
  const isNewGroup = method === 'POST' && plural === 'podgroups';
  const refusal = isNewGroup && webhookRefusalOf(body as KubeObject, objects.list('queues'));
  if (refusal) throw new ApiError(400, refusal);
  const isDryRun = request.query.dryRun !== undefined;
  if (method === 'POST' && plural === 'pods') admission?.admit(body as Pod, isDryRun);
  if (method === 'POST') return isDryRun ? (body as KubeObject) : objects.create(plural, body as KubeObject);
  if (name === undefined) {
    const items = objects.list(plural).filter((object) => selects(request, object));
    return { items, metadata: { resourceVersion: String(objects.version) } };
  }
  const found = objects.get(plural, { namespace, name });
  if (!found) throw new ApiError(404, `${plural} "${name}" not found`, 'NotFound');
  switch (method) {
    case 'GET':
      return found;
    case 'PUT':
      if ((body as KubeObject).metadata?.resourceVersion !== found.metadata?.resourceVersion)
        throw new ApiError(409, 'the object has been modified', 'Conflict');
      return objects.update(plural, body as KubeObject);
    case 'PATCH': {
      if (plural === 'nodes') return objects.update('nodes', patchedNode(found as KubeNode, body as KubeNode));
      const { uid = found.metadata?.uid, annotations } = (body as KubeObject).metadata ?? {};
      if (uid !== found.metadata?.uid) throw new ApiError(409, 'the UID does not match', 'Conflict');
      const metadata = { ...found.metadata, annotations: { ...found.metadata?.annotations, ...annotations } };
      return objects.update(plural, {
        ...found,
        metadata: { ...metadata, ...patchedFinalizers(found, body as Patch) },
      });
    }
    case 'DELETE': {
      const { preconditions, gracePeriodSeconds } = body as V1DeleteOptions;
      if (preconditions?.uid !== undefined && preconditions.uid !== found.metadata?.uid)
        throw new ApiError(409, 'the UID in the precondition does not match', 'Conflict');
      return plural === 'pods' ? objects.deletePod(found as Pod, gracePeriodSeconds) : objects.remove(plural, found);
    }
  }
}

interface Patch {
  metadata?: { finalizers?: string[]; '$deleteFromPrimitiveList/finalizers'?: string[] };
}

/** A strategic merge. */
function patchedFinalizers({ metadata }: KubeObject, patch: Patch): { finalizers: string[] } | undefined {
  const { finalizers: added = [], '$deleteFromPrimitiveList/finalizers': removed = [] } = patch.metadata ?? {};
  const all = [...new Set([...(metadata?.finalizers ?? []), ...added])];
  return all.length > 0 ? { finalizers: all.filter((name) => !removed.includes(name)) } : undefined;
}

/** A patch of its taints replaces them all. */
function patchedNode(node: KubeNode, patch: KubeNode): KubeNode {
  const version = node.metadata?.resourceVersion;
  if ((patch.metadata?.resourceVersion ?? version) !== version)
    throw new ApiError(409, 'the object has been modified', 'Conflict');
  return patch.spec ? { ...node, spec: { ...node.spec, ...patch.spec } } : withConditions(node, patch);
}

/** A strategic merge of a Node's conditions. */
export function withConditions(node: KubeNode, patch: KubeNode): KubeNode {
  const given = patch.status?.conditions ?? [];
  const kept = (node.status?.conditions ?? []).filter(({ type }) => !given.some((each) => each.type === type));
  const conditions = [...kept, ...given.filter((condition) => !('$patch' in condition))];
  return { ...node, status: { ...node.status, conditions } };
}
