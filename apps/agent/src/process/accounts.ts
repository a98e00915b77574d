// The host's Unix accounts.
import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { MusterError } from '@muster/model';
import * as z from 'zod';
import type { Tools } from './tools.ts';

/** The user of the namespace `default`, unless `--pod-user` names another. */
export const POD_USER = 'muster-pod';
/** The lookup blocks the agent, so a slow directory server must fail a pod before it makes the host suspect. */
const LOOKUP_TIMEOUT_MS = 2000;
const NO_SUCH_USER = 2;

export const podUserSchema = z.object({
  name: z.string(),
  uid: z.int(),
  gid: z.int(),
  home: z.string(),
  /** Left out, they are those that its account has at the moment. */
  groups: z.array(z.int()).optional(),
});
export type PodUser = z.infer<typeof podUserSchema>;

export function ask(program: string, args: string[], { path }: Pick<Tools, 'path'>): SpawnSyncReturns<string> {
  return spawnSync(program, args, { env: { PATH: path }, encoding: 'utf8', timeout: LOOKUP_TIMEOUT_MS });
}

/** Through getent, which also knows the users of LDAP and the like. */
export function lookUpUser(nameOrUid: string, tools: Tools): PodUser | undefined {
  const { status, stdout, error } = ask('getent', ['passwd', '--', nameOrUid], tools);
  if (status === NO_SUCH_USER) return undefined;
  if (status !== 0)
    throw new MusterError('unavailable', `cannot look up the user ${nameOrUid}: ${error?.message ?? status}`);
  const [name = nameOrUid, , uid, gid, , home = '/'] = stdout.split(':');
  return { name, uid: Number(uid), gid: Number(gid), home };
}

export function findUser(name: string, tools: Tools): PodUser {
  const user = lookUpUser(name, tools);
  if (user) return user;
  throw new MusterError('notFound', `this host has no user named ${name}`);
}
