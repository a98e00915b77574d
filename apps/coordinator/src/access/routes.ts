import { routes } from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { FastifyInstance } from 'fastify';
import { routeServer } from '../serve-route.ts';
import type { Credentials } from './credentials.ts';

export function addAccessRoutes(app: FastifyInstance, credentials: Credentials, store: SqliteStore): void {
  const serve = routeServer(app);
  serve(routes.listTokens, () => ({ items: credentials.list() }));
  serve(routes.createToken, ({ body, commit }) => commit(credentials.issue(body)));
  serve(routes.revokeToken, ({ params, commit }) => credentials.revoke(params.name, commit));
  serve(routes.listAudit, ({ query }) => ({ items: store.events.read({ ...query, audit: true }) }));
  serve(routes.whoAmI, ({ caller: { name, role, namespaces, users } }) => ({
    name,
    role,
    namespaces: [...namespaces],
    users: [...users],
  }));
  serve(routes.join, async ({ caller, body: { name, credential }, commit }) => {
    await commit(credentials.join(caller, name, credential));
    return { name };
  });
}
