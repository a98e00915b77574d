// What a caller may do, once it is known who it is.
import { type FleetView, qualifiedName } from '@muster/fleet';
import {
  type Access,
  type Manifest,
  MusterError,
  type Problem,
  problemError,
  type Resource,
  type Role,
  type Template,
  USER_ROLES,
} from '@muster/model';

export interface Caller {
  /** The name of its token, or of its host. */
  readonly name: string;
  readonly role: Role | 'host';
  /** Set when it is a join token for this slice's workers alone. */
  readonly slice?: string;
  /** Of its secret. */
  readonly hash: string;
  /** Empty when it reaches them all. */
  readonly namespaces: readonly string[];
  readonly users: readonly string[];
  readonly expiresAt: number | null;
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

/** Without the resources of other namespaces, or the names of their pods on a host's chips. */
export function visibleTo(caller: Caller, resources: Resource[]): Resource[] {
  if (caller.namespaces.length === 0) return resources;
  return resources
    .filter(({ metadata }) => reaches(caller, metadata.namespace))
    .map((resource) => {
      if (resource.kind !== 'Host') return resource;
      const chips = resource.status.chips.map((chip) => ({
        ...chip,
        pods: chip.pods.filter((pod) => reaches(caller, pod.split('/')[0])),
      }));
      return { ...resource, status: { ...resource.status, chips } };
    });
}

/** Throws unless the caller may apply every one. `pathOf` says where a manifest is in the request. */
export function requireMayApply(
  caller: Caller,
  fleet: FleetView,
  manifests: Manifest[],
  pathOf: (index: number) => Problem['path'] = () => [],
): void {
  if (caller.role === 'admin') return;
  const problems = manifests.flatMap((manifest, index) => {
    const problem = objectionTo(caller, fleet, manifest);
    return problem ? [{ path: [...pathOf(index), ...problem.path], message: problem.message }] : [];
  });
  if (problems.length > 0) throw problemError('forbidden', problems);
}

function objectionTo(caller: Caller, fleet: FleetView, manifest: Manifest): Problem | undefined {
  if (!('namespace' in manifest.metadata))
    return { path: ['kind'], message: `a ${manifest.kind} needs the admin role` };
  const { namespace } = manifest.metadata;
  if (!reaches(caller, namespace)) return { path: ['metadata', 'namespace'], message: outOfReach(caller, namespace) };

  // A claim gets the use of its pool's pods, and sets their variables.
  if (manifest.kind === 'Claim') {
    const [pool] = fleet.poolsByName.get(qualifiedName({ namespace, name: manifest.spec.pool }));
    const problem = pool && objectionToUser(caller, pool.spec.template);
    return problem && { ...problem, path: ['spec', 'pool'] };
  }
  return 'spec' in manifest && 'template' in manifest.spec && 'command' in manifest.spec.template
    ? objectionToUser(caller, manifest.spec.template)
    : undefined;
}

function objectionToUser({ name, users }: Caller, { user, podTemplate }: Template): Problem | undefined {
  const refusal = (field: string, what: string): Problem => ({
    path: ['spec', 'template', field],
    message: `token ${name} may not ${what}`,
  });
  if (user !== undefined && !users.includes(user)) return refusal('user', `run pods as user ${user}`);
  return podTemplate && !users.includes('root')
    ? refusal('podTemplate', 'use a podTemplate, which can act as root on its host; that needs --users root')
    : undefined;
}
