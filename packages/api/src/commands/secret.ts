import type { Command } from '@muster/engine';
import { type FleetView, put, qualifiedName, remove, type SecretRecord } from '@muster/fleet';
import { type Manifest, MusterError, type Problem } from '@muster/model';
import { templateIn, templatesInUse } from '../templates-in-use.ts';

type SecretName = Pick<SecretRecord, 'namespace' | 'name'>;

export function setSecret({ namespace, name }: SecretName, sealed: string): Command<SecretRecord> {
  return ({ now }) => {
    const secret = { id: qualifiedName({ namespace, name }), namespace, name, sealed, updatedAt: now };
    return { plan: [put('secrets', secret)], reply: () => secret };
  };
}

/** Refused while it is in use: a job that has run for a week would otherwise fail at its next recovery. */
export function deleteSecret(named: SecretName): Command<SecretRecord> {
  return ({ fleet }) => {
    const secret = fleet.secrets.get(qualifiedName(named));
    if (!secret) throw new MusterError('notFound', `secret ${named.name} not found in namespace ${named.namespace}`);
    const users = usersOfSecrets(fleet).get(secret.id);
    if (users) throw new MusterError('conflict', `secret ${secret.name} is used by ${[...users].join(', ')}`);
    return { plan: [remove('secrets', secret.id)], reply: () => secret };
  };
}

/** By the secret's id. */
export function usersOfSecrets(fleet: FleetView): Map<string, Set<string>> {
  const users = new Map<string, Set<string>>();
  for (const { user, namespace, template } of templatesInUse(fleet)) {
    for (const name of Object.values(template.secretEnv ?? {})) {
      const id = qualifiedName({ namespace, name });
      users.set(id, (users.get(id) ?? new Set<string>()).add(user));
    }
  }
  return users;
}

export function missingSecrets(fleet: FleetView, manifest: Manifest): Problem[] {
  const { namespace = '', template } = templateIn(manifest) ?? {};
  return Object.entries(template?.secretEnv ?? {})
    .filter(([, name]) => !fleet.secrets.get(qualifiedName({ namespace, name })))
    .map(([variable, name]) => ({
      path: ['spec', 'template', 'secretEnv', variable],
      message: `namespace ${namespace} has no secret ${name}; make it with "muster secret set ${name}"`,
    }));
}
