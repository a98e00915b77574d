// How one kind of custom resource reads as one of Muster's, and how Muster's state reads on it.
import type { V1ObjectMeta, V1Pod } from '@kubernetes/client-node';
import type { SourcedKind } from '@muster/fleet';
import type { ResourceOf } from '@muster/model';
import * as z from 'zod';
import type { Cache } from '../cache.ts';
import type { Kind, KubeObject } from '../objects.ts';

export const conditionSchema = z.object({
  type: z.string(),
  status: z.enum(['True', 'False']),
  reason: z.string(),
  message: z.string(),
  observedGeneration: z.int().optional(),
  lastTransitionTime: z.string().optional(),
});

export type Condition = z.infer<typeof conditionSchema>;

export function condition(type: string, holds: boolean, reason: string, message = ''): Condition {
  return { type, status: holds ? 'True' : 'False', reason, message };
}

export type Status = Record<string, unknown> & { conditions?: Condition[] };

export interface Named {
  namespace: string;
  name: string;
}

export interface CustomObject extends KubeObject {
  metadata: V1ObjectMeta & Named & { uid: string };
  spec?: Record<string, unknown>;
  status?: Status;
}

/** Why Muster does not follow an object as it is now. */
export interface Objection {
  reason: 'Invalid' | 'Conflict' | 'Recovering' | 'Unreadable';
  message: string;
}

export interface Observed {
  object: CustomObject;
  /** Undefined while Muster has no record of it. */
  view: ResourceOf<SourcedKind> | undefined;
  objection: Objection | undefined;
  /** Of a claim: the existing pods that its annotations give it. Undefined when those cannot be read. */
  pods: V1Pod[] | undefined;
}

/** Where a claim's object keeps its record. */
export interface ClaimFormat {
  allocated: string;
  released: string;
  endpoints?: string;
  finalizer: string;
  /** Another controller's, on a claim whose pods run something that Muster cannot stop. It goes with those pods. */
  taskFinalizer?: string;
  poolOf(object: CustomObject): string;
  /** Throws if it cannot be read. */
  releaseOf(object: CustomObject): string[];
}

export interface Dialect {
  apiVersion: string;
  objectKind: string;
  plural: string;
  kind: SourcedKind;
  claim?: ClaimFormat;
  /** The spec of a manifest, yet to be checked. Throws a `MusterError` for what it cannot say. */
  specOf(object: CustomObject): unknown;
  statusOf(observed: Observed): Status;
}

export interface Watched {
  dialect: Dialect;
  cache: Cache<CustomObject>;
}

export function kindOf({ apiVersion, plural }: Dialect): Kind<CustomObject> {
  return { root: `/apis/${apiVersion}`, plural };
}
