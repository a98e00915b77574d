// What a caller may do, once it is known who it is.
import { templateIn } from '@muster/api';
import { type FleetView, qualifiedName, type Submitter, type TokenRecord } from '@muster/fleet';
import {
  type Access,
  type Manifest,
  MusterError,
  type Problem,
  refuseItems,
  type Role,
  type Template,
  USER_ROLES,
} from '@muster/model';

/** Its `hash` is that of its secret, and its `namespaces` are empty when it reaches them all. */
export interface Caller extends Pick<TokenRecord, 'hash' | 'namespaces' | 'users' | 'maxPriority' | 'expiresAt'> {
  /** The name of its token, or of its host. */
  readonly name: string;
  readonly role: Role | 'host';
  /** Set when it is a join token for this slice's workers alone. */
  readonly slice?: string;
  /** Set when a browser's session stands in for the token. */
  readonly session?: string;
}

const RANKS: readonly string[] = USER_ROLES;
const WANTED: Partial<Record<Access, string>> = { join: 'a join token', host: "a host's credential" };

/** The wrong sort of credential is as good as none. The wrong role is understood, and forbidden. */
export function requireAccess({ role, name }: Caller, access: Exclude<Access, 'anyone'>): void {
  if (role === access) return;
  if (!RANKS.includes(role) || !RANKS.includes(access)) {
    throw new MusterError(
      'unauthorized',
      `this needs ${WANTED[access] ?? "a user's token"}, and was given another sort`,
    );
  }
  if (RANKS.indexOf(role) < RANKS.indexOf(access)) {
    throw new MusterError('forbidden', `this needs the ${access} role, and token ${name} has the ${role} role`);
  }
}

/** What is in no namespace, such as a host, is within every user's sight. */
export function reaches({ namespaces }: Caller, namespace: string | null | undefined): boolean {
  return namespaces.length === 0 || typeof namespace !== 'string' || namespaces.includes(namespace);
}

export function requireNamespace(caller: Caller, namespace: string | undefined): void {
  if (!reaches(caller, namespace)) throw new MusterError('forbidden', outOfReach(caller, namespace));
}

/** The caller as if it reached that namespace alone. */
export function narrowedTo(caller: Caller, namespace: string | undefined): Caller {
  requireNamespace(caller, namespace);
  return namespace === undefined ? caller : { ...caller, namespaces: [namespace] };
}

function outOfReach({ name, namespaces }: Caller, namespace: string | undefined): string {
  return `token ${name} does not reach namespace ${namespace}, only ${namespaces.join(', ')}`;
}

export function rightsOf({ role, users, maxPriority = 0 }: Caller): Submitter {
  return role === 'admin' ? {} : { maxPriority, unprivileged: true, mayNameRoot: users.includes('root') };
}

/** Throws unless the caller may apply every one. */
export function requireMayApply(caller: Caller, fleet: FleetView, manifests: Manifest[]): void {
  if (caller.role === 'admin') return;
  const problems = manifests.map((manifest) => objectionsTo(caller, fleet, manifest));
  refuseItems('forbidden', problems);
}

function objectionsTo(caller: Caller, fleet: FleetView, manifest: Manifest): Problem[] {
  if (!('namespace' in manifest.metadata))
    return [{ path: ['kind'], message: `a ${manifest.kind} needs the admin role` }];
  const { namespace } = manifest.metadata;
  if (!reaches(caller, namespace)) return [{ path: ['metadata', 'namespace'], message: outOfReach(caller, namespace) }];

  // A claim gets the use of its pool's pods, and sets their variables.
  if (manifest.kind !== 'Claim') return objectionsToUser(caller, templateIn(manifest)?.template);
  const [pool] = fleet.poolsByName.get(qualifiedName({ namespace, name: manifest.spec.pool }));
  return objectionsToUser(caller, pool?.spec.template).map((problem) => ({ ...problem, path: ['spec', 'pool'] }));
}

function objectionsToUser({ name, users }: Caller, { user, podTemplate }: Partial<Template> = {}): Problem[] {
  const refusal = (field: string, what: string): Problem[] => [
    { path: ['spec', 'template', field], message: `token ${name} may not ${what}` },
  ];
  if (user !== undefined && !users.includes(user)) return refusal('user', `run pods as user ${user}`);
  if (!podTemplate || users.includes('root')) return [];
  return refusal('podTemplate', 'use a podTemplate, which can act as root on its host; that needs --users root');
}
