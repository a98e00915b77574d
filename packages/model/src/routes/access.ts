import * as z from 'zod';
import { tokenRequestSchema, tokenSchema } from '../access.ts';
import { hostNameSchema } from '../common.ts';
import { auditQuerySchema, eventSchema } from '../event.ts';
import { nothing, route } from './route.ts';

/** Tokens, sessions and joining. */
export const accessRoutes = {
  createSignInCode: route('POST', '/session/codes', {
    summary: 'Make a code that signs a browser in once',
    access: 'viewer',
    response: z.object({ code: z.string() }),
  }),
  signIn: route('POST', '/session', {
    summary: 'Exchange a token or a code for a cookie',
    access: 'anyone',
    body: z.union(
      [z.strictObject({ token: z.string().trim().max(512) }), z.strictObject({ code: z.string().max(512) })],
      'needs either token or code',
    ),
    response: nothing,
  }),
  signOut: route('DELETE', '/session', {
    summary: 'End the session, and drop its cookie',
    access: 'viewer',
    response: nothing,
  }),
  listAudit: route('GET', '/audit', {
    summary: 'Who changed what, newest first',
    access: 'admin',
    query: auditQuerySchema,
    response: z.object({ items: z.array(eventSchema) }),
  }),
  whoAmI: route('GET', '/whoami', {
    summary: "What the caller's token may do",
    access: 'viewer',
    response: tokenSchema.pick({ name: true, namespaces: true, users: true }).extend({ role: z.string() }),
  }),
  listTokens: route('GET', '/tokens', {
    summary: 'List the tokens, without their secrets',
    access: 'admin',
    response: z.object({ items: z.array(tokenSchema) }),
  }),
  createToken: route('POST', '/tokens', {
    summary: 'Make a token, which only this answer shows',
    access: 'admin',
    body: tokenRequestSchema,
    response: tokenSchema.extend({ token: z.string() }),
  }),
  revokeToken: route('DELETE', '/tokens/:name', {
    summary: 'Revoke a token and close its connections',
    access: 'admin',
    response: tokenSchema,
  }),
  join: route('POST', '/join', {
    summary: "Register a host's own credential, using the join token",
    access: 'join',
    // The agent makes the credential and saves it first, so a crash on either side can simply repeat the call.
    body: z.object({ name: hostNameSchema, credential: z.string().regex(/^[\w-]{32,128}$/) }),
    response: z.object({ name: z.string() }),
  }),
};
