import { deleteSecret, setSecret, usersOfSecrets } from '@muster/api';
import type { Engine } from '@muster/engine';
import { qualifiedName, type SecretRecord, timeOf } from '@muster/fleet';
import { routes, type Secret } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import type { SecretsKey } from './key.ts';

export function addSecretRoutes(app: FastifyInstance, { fleet }: Engine, key: SecretsKey): void {
  const view = (secret: SecretRecord, users = usersOfSecrets(fleet)): Secret => ({
    namespace: secret.namespace,
    name: secret.name,
    updatedAt: timeOf(secret.updatedAt),
    usedBy: [...(users.get(secret.id) ?? [])],
    readable: key.open(secret) !== undefined,
  });

  app.serve(routes.listSecrets, ({ params }) => {
    const users = usersOfSecrets(fleet);
    const secrets = [...fleet.secrets.values()].filter(({ namespace }) => namespace === params.namespace);
    return { items: secrets.sort((a, b) => a.name.localeCompare(b.name)).map((secret) => view(secret, users)) };
  });
  app.serve(routes.setSecret, async ({ params, body, commit }) =>
    view(await commit(setSecret(params, key.seal(qualifiedName(params), body.value)))),
  );
  app.serve(routes.deleteSecret, async ({ params, commit }) => view(await commit(deleteSecret(params))));
}
