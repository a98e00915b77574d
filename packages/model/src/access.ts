import * as z from 'zod';
import { hostNameSchema, nameSchema, timeSchema } from './common.ts';
import { MusterError } from './error.ts';
import { unixUserSchema } from './template.ts';

/** Each may do all that the one before it may. */
export const USER_ROLES = ['viewer', 'operator', 'admin'] as const;
export const roleSchema = z.enum([...USER_ROLES, 'join']);
export type Role = z.infer<typeof roleSchema>;

/** What a route asks of its caller: at least this user's role, a join token, a host's own credential, or nothing. */
export type Access = Role | 'host' | 'anyone';

const TEN_YEARS_SECONDS = 3650 * 86_400;

export const tokenRequestSchema = z
  .strictObject({
    name: nameSchema,
    role: roleSchema,
    namespaces: z.array(nameSchema).max(1000).default([]).describe('The only ones it reaches; a viewer may have none'),
    users: z
      .array(unixUserSchema)
      .max(1000)
      .default([])
      .describe("The Unix users that an operator's templates may name"),
    maxPriority: z
      .int32()
      .optional()
      .describe("The most that an operator's priorities count for against other namespaces; 0 if left out"),
    hosts: z.array(hostNameSchema).max(10_000).default([]).describe('The only names that a join token admits'),
    once: z.boolean().default(false).describe('A join token that admits one host'),
    ttlSeconds: z.number().positive().max(TEN_YEARS_SECONDS).optional(),
  })
  .superRefine(({ role, namespaces, users, maxPriority, hosts, once }, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    if (role === 'operator' && namespaces.length === 0) refuse('namespaces', 'an operator needs at least one');
    if (role !== 'operator' && role !== 'viewer' && namespaces.length > 0)
      refuse('namespaces', 'only viewers and operators are limited to namespaces');
    if (role !== 'operator' && users.length > 0) refuse('users', 'only operators are limited to users');
    if (role !== 'operator' && maxPriority !== undefined)
      refuse('maxPriority', 'only operators are limited in priority');
    if (role !== 'join' && hosts.length > 0) refuse('hosts', 'only join tokens are limited to hosts');
    if (role !== 'join' && once) refuse('once', 'only join tokens can work once');
  });
export type TokenRequest = z.output<typeof tokenRequestSchema>;

/** All but the secret. An empty `namespaces` or `hosts` sets no limit. */
export const tokenSchema = z.object({
  name: z.string(),
  role: roleSchema,
  namespaces: z.array(z.string()),
  users: z.array(z.string()),
  maxPriority: z.int().nullable().describe('Null unless it is an operator'),
  hosts: z.array(z.string()),
  once: z.boolean(),
  usedBy: z.string().nullable().describe('The host that spent a join token that works once'),
  createdAt: timeSchema,
  expiresAt: timeSchema.nullable(),
});
export type Token = z.infer<typeof tokenSchema>;

const PIN = /\.ca-([0-9a-f]{64})$/;

/** A token ends with the SHA-256 fingerprint of the coordinator's CA, so its holder can tell whom to give it to. */
export function pinToken(secret: string, caFingerprint: string | undefined): string {
  return caFingerprint === undefined ? secret : `${secret}.ca-${caFingerprint}`;
}

export function splitToken(token: string): { secret: string; caFingerprint: string | undefined } {
  return { secret: token.replace(PIN, ''), caFingerprint: PIN.exec(token)?.[1] };
}

export function requireTlsForPinned(url: URL, token: string, { allowPlainHttp }: { allowPlainHttp: boolean }): void {
  if (url.protocol === 'https:' || allowPlainHttp || !PIN.test(token)) return;
  throw new MusterError('invalid', `the token is for a coordinator that speaks TLS; use https://${url.host}`);
}
