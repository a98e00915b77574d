import { MusterError, routes } from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { FastifyInstance } from 'fastify';
import type { Credentials } from './credentials.ts';
import { requireOwnPage, setCookie } from './sessions.ts';

export function addAccessRoutes(
  app: FastifyInstance,
  credentials: Credentials,
  store: SqliteStore,
  onSignIn?: () => void,
): void {
  app.serve(routes.listTokens, () => ({ items: credentials.list() }));
  app.serve(routes.createToken, ({ body, commit }) => commit(credentials.issue(body)));
  app.serve(routes.revokeToken, ({ params, commit }) => credentials.revoke(params.name, commit));
  app.serve(routes.listAudit, ({ query }) => ({ items: store.events.read({ ...query, audit: true }) }));
  app.serve(routes.whoAmI, ({ caller: { name, role, namespaces, users } }) => ({
    name,
    role,
    namespaces: [...namespaces],
    users: [...users],
  }));
  app.serve(routes.join, async ({ caller, body: { name, credential }, commit }) => {
    await commit(credentials.join(caller, name, credential));
    return { name };
  });

  const { sessions } = credentials;

  app.serve(routes.createSignInCode, ({ caller, reply }) => {
    // Or a session could renew itself for ever.
    if (reply.request.headers.authorization === undefined)
      throw new MusterError('forbidden', 'this needs a token, not a session');
    return { code: sessions.newCode(caller.name) };
  });

  app.serve(routes.signIn, ({ body, reply }) => {
    const { raw } = reply.request;
    requireOwnPage(raw);
    const session =
      'code' in body ? sessions.redeem(body.code) : sessions.begin(credentials.admitToken(body.token, 'viewer').name);
    reply.header('set-cookie', setCookie(raw, session));
    onSignIn?.();
    return {};
  });

  app.serve(routes.signOut, ({ caller, reply }) => {
    credentials.signOut(caller);
    reply.header('set-cookie', setCookie(reply.request.raw, ''));
    return {};
  });
}
