// The Unix user that keeps one namespace's pods from another's.
import { createHash } from 'node:crypto';
import { chmodSync, chownSync, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_NAMESPACE, type Logger, MusterError, quietly } from '@muster/model';
import { allDeviceFiles } from '../device-files.ts';
import { ask, lookUpUser, POD_USER, type PodUser } from './accounts.ts';
import type { Tools } from './tools.ts';

/** Above the ids that subuid, systemd's containers and SSSD give out, and below 2^31. */
const FIRST_UID = 2_010_000_000;
const UIDS = 2 ** 27;
const LONGEST_NAME = 32;
const SYSTEM_PATH = '/usr/sbin:/usr/bin:/sbin:/bin';
/** With the arguments: name, id, home. */
const ADD_ACCOUNT = `getent group "$1" >/dev/null || groupadd --gid "$2" "$1" &&
useradd --system --no-log-init --uid "$2" --gid "$1" --home-dir "$3" --shell /usr/sbin/nologin "$1"`;

export interface NamespaceUsersOptions {
  tools: Tools;
  logger: Logger;
  dataDir: string;
  /** Where the host's dev is. */
  hostRoot?: string;
  /** Without an account the user works all the same, but programs that look up its name find none. */
  addsAccounts?: boolean;
}

/** The same on every host, so that a job finds its own files on shared storage. */
export function accountOf(namespace: string): { name: string; uid: number } {
  const hash = createHash('sha256').update(namespace).digest('hex').slice(0, 8);
  const whole = namespace === DEFAULT_NAMESPACE ? POD_USER : `muster-ns-${namespace}`;
  const name = whole.length <= LONGEST_NAME ? whole : `${whole.slice(0, LONGEST_NAME - hash.length - 1)}_${hash}`;
  return { name, uid: FIRST_UID + (Number.parseInt(hash, 16) % UIDS) };
}

/** An account of that name, which an admin may have made, is used as it is. It also gets what lets `podUser` open the chips. */
export function userOfNamespace(namespace: string, podUser: PodUser | null, options: NamespaceUsersOptions): PodUser {
  const { tools, hostRoot = '/' } = options;
  const { name, uid } = accountOf(namespace);
  const user = lookUpUser(name, tools) ?? makeUser(name, uid, options);
  if (user.uid === 0) throw new MusterError('invalid', `the user ${name} of namespace ${namespace} is root`);
  const groupsOf = (each: PodUser | null | undefined): number[] => {
    const listed = each ? ask('id', ['-G', '--', each.name], tools).stdout : '';
    return (listed.match(/\d+/g) ?? []).map(Number).filter((group) => group !== each?.gid);
  };
  const ofChips = allDeviceFiles(hostRoot).flatMap((file) => {
    const { mode = 0, gid = 0 } = quietly(() => statSync(file)) ?? {};
    return (mode & 0o066) === 0o060 ? [gid] : [];
  });
  const shared = [...groupsOf(podUser ?? lookUpUser(POD_USER, tools)), ...ofChips].filter((group) => group !== 0);
  return { ...user, groups: [...new Set([user.gid, ...groupsOf(user), ...shared])] };
}

function makeUser(name: string, uid: number, options: NamespaceUsersOptions): PodUser {
  const holder = lookUpUser(String(uid), options.tools);
  if (holder)
    throw new MusterError('conflict', `uid ${uid} is ${holder.name}'s; add a user named ${name} with another`);
  const systemHome = join('/var/lib', name);
  const hasAccount = options.addsAccounts && addAccount([name, String(uid), systemHome], options.logger);
  const homes = join(options.dataDir, 'homes');
  if (!hasAccount) {
    mkdirSync(homes, { recursive: true });
    chmodSync(homes, 0o711);
  }
  const home = hasAccount ? systemHome : join(homes, name);
  mkdirSync(home, { recursive: true, mode: 0o700 });
  chownSync(home, uid, uid);
  return { name, uid, gid: uid, home };
}

function addAccount(args: string[], logger: Logger): boolean {
  const { status, stderr, error } = ask('/bin/sh', ['-c', ADD_ACCOUNT, 'sh', ...args], { path: SYSTEM_PATH });
  if (status === 0) logger.info({ user: args[0] }, "added a namespace's account");
  else
    logger.warn(
      { user: args[0], reason: error?.message ?? stderr.trim() },
      'cannot add an account; its pods run under its uid alone',
    );
  return status === 0;
}
