import { statSync } from 'node:fs';
import { DEFAULT_NAMESPACE, MusterError, type PodOrder, quietly } from '@muster/model';
import { ask, findUser, type PodUser } from './accounts.ts';
import { type NamespaceUsersOptions, userOfNamespace } from './namespace-users.ts';
import type { Tools } from './tools.ts';

export { type PodUser, podUserSchema } from './accounts.ts';

const REMEMBERED_MS = 60_000;

/** The words that go before a command to run it as the user. */
export function asUser(user: PodUser | null): string[] {
  if (user === null) return [];
  const groups = user.groups ? `--groups=${user.groups.join(',')}` : '--init-groups';
  return ['setpriv', `--reuid=${user.uid}`, `--regid=${user.gid}`, groups];
}

export function variablesOf(user: PodUser | null): Record<string, string> {
  return user === null ? {} : { HOME: user.home, USER: user.name, LOGNAME: user.name };
}

/** Null stands for the agent's own user. */
export function isRoot(user: PodUser | null): boolean {
  return (user?.uid ?? process.getuid?.()) === 0;
}

/** A data folder under a private one, such as /root, serves root's pods and no others. */
function requireWayIn(user: PodUser, { dataDir, tools }: NamespaceUsersOptions): PodUser {
  const [program = '', ...words] = asUser(user);
  if (ask(program, [...words, tools.sh, '-c', 'cd "$0" || exit 3', dataDir], tools).status !== 3) return user;
  const remedy = 'give the folders above it "chmod o+x", or start the agent with another --data-dir';
  throw new MusterError('invalid', `its user ${user.name} cannot reach the agent's folder ${dataDir}; ${remedy}`);
}

/** Decides whom each pod runs as. */
export class PodUsers {
  readonly #tools: Tools;
  readonly #defaultName: string | undefined;
  readonly #whyTasksStayRoot: string | null;
  readonly #known = new Map<string, { user: PodUser; foundAtMs: number }>();

  /** Throws if no pod could run as `defaultName`. */
  constructor(tools: Tools, defaultName?: string, whyTasksStayRoot: string | null = null) {
    this.#tools = tools;
    this.#defaultName = defaultName;
    this.#whyTasksStayRoot = whyTasksStayRoot;
    this.resolve(undefined);
  }

  /** Null for a pod that stays the agent's own user. */
  of({ user, identity, unprivileged }: PodOrder, options: NamespaceUsersOptions): PodUser | null {
    const usual = this.resolve(user);
    const isTask = identity.owner.kind === 'Host';
    if (isTask && !isRoot(usual) && this.#whyTasksStayRoot) throw new MusterError('invalid', this.#whyTasksStayRoot);
    if (user !== undefined || !isRoot(null) || isTask) return usual;
    const { namespace } = identity;
    if (isRoot(usual) ? !unprivileged : namespace === DEFAULT_NAMESPACE) return usual;
    // So that a change of groups counts from the next pod on, as it does for other users.
    const key = `${namespace}:${quietly(() => statSync('/etc/group').mtimeMs)}`;
    const find = (): PodUser =>
      requireWayIn(userOfNamespace(namespace, isRoot(usual) ? null : usual, options), options);
    return this.#switchTo(this.#remember(key, find));
  }

  /** The user of that name, or else the agent's pod user. Null for the agent's own. */
  resolve(asked: string | undefined): PodUser | null {
    const name = asked ?? this.#defaultName;
    return name === undefined ? null : this.#switchTo(this.#remember(name, () => findUser(name, this.#tools)));
  }

  #switchTo(user: PodUser): PodUser | null {
    const ownUid = process.getuid?.();
    if (ownUid !== 0) {
      if (user.uid === ownUid) return null;
      throw new MusterError('invalid', `only an agent that runs as root can run a pod as ${user.name}`);
    }
    if (this.#tools.hasSetpriv) return user;
    throw new MusterError(
      'unavailable',
      `running a pod as ${user.name} needs setpriv from util-linux, which this host lacks`,
    );
  }

  #remember(key: string, find: () => PodUser): PodUser {
    const known = this.#known.get(key);
    if (known && performance.now() - known.foundAtMs < REMEMBERED_MS) return known.user;
    const user = find();
    this.#known.set(key, { user, foundAtMs: performance.now() });
    return user;
  }
}
