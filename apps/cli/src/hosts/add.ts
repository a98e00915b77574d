import { isIP } from 'node:net';
import type { Client } from '@muster/client';
import { hostNameSchema, isLoopback, LENT_BY_LABEL, MusterError, parseCoordinatorUrl } from '@muster/model';
import { formatDestination } from '@muster/providers/ssh';
import { readHostList } from '../host-lists/host-list.ts';
import type { ListedHost } from '../host-lists/listed-host.ts';
import { note } from '../output.ts';
import { agentSource } from './agent-source.ts';
import { showLogins } from './dry-run.ts';
import type { AddFlags } from './flags.ts';
import { withJoinToken } from './join-token.ts';
import { awaitAgent, describeAgent } from './joined-agent.ts';
import type { Machine } from './machine.ts';
import { rollOut } from './rollout.ts';

/** Long enough for the slowest install. */
const TOKEN_SPARE_SECONDS = 660;
/** Its join token has been revoked by then. */
const HALF_DONE = 'an agent may be installed there that cannot join, and running "muster host add" again mends that';

/** `operands` are hosts, and then any flags for the agent. */
export async function addHosts(connect: () => Client, operands: string[], flags: AddFlags): Promise<void> {
  const firstFlag = operands.findIndex((word) => /^-./.test(word));
  const [words, agentFlags] =
    firstFlag < 0 ? [operands, []] : [operands.slice(0, firstFlag), operands.slice(firstFlag)];
  const own = agentFlags.find((flag) => /^--(name|coordinator|join-token-file)(=|$)/.test(flag));
  if (own) throw new MusterError('invalid', `${own} is set by this command, and cannot be passed on to the agent`);
  const hosts = await readHostList(words, flags.file, { tell: note, limit: flags.limit?.join(',') });
  if (flags.dryRun) return showLogins(hosts, flags);
  const client = connect();
  const { advertisedUrl } = await client.call('getCoordinator');
  // A coordinator advertises plain HTTP only if its operator asked for that.
  const allowPlainHttp = flags.coordinator === undefined || (flags.allowPlainHttp ?? false);
  const coordinator = parseCoordinatorUrl(flags.coordinator ?? advertisedUrl, { allowPlainHttp });
  const binaryFor = agentSource(client, flags.agentBinaries);
  const takenBy = new Map<string, string>();
  const reachedAs = new Map<string, string>();

  await rollOut(hosts, { ...flags, stopsOnFailure: false, afterInstall: HALF_DONE }, async (host, context) => {
    const { machine, target, report } = context;
    if (flags.coordinator === undefined && isLoopback(coordinator.hostname) && !isLoopback(target.host)) {
      const advice = 'start the coordinator with --listen and --advertise, or pass --coordinator';
      throw new MusterError('invalid', `it cannot reach the coordinator at ${coordinator.origin}; ${advice}`);
    }
    const ssh = formatDestination(host.destination);
    // Two installs at once would leave it with either name.
    const identity = `${machine.facts.bootId} ${machine.facts.hostname}`;
    const twin = reachedAs.get(identity);
    if (twin !== undefined) throw new MusterError('conflict', `it is the same machine as ${twin}; list it once`);
    reachedAs.set(identity, ssh);
    const name = nameOf(host, machine);
    const rival = takenBy.get(name);
    takenBy.set(name, rival ?? ssh);
    const existing = await client.find('Host', name);
    if (rival !== undefined || (existing?.status.connected && existing.status.bootId !== machine.facts.bootId)) {
      const advice = `give it another, as in "${ssh} name=NAME"`;
      throw new MusterError('conflict', `the name ${name} belongs to ${rival ?? 'another machine'}; ${advice}`);
    }

    const binary = await binaryFor(machine.architecture);
    const labels = { ...flags.label, ...host.labels, ...(flags.lend && { [LENT_BY_LABEL]: 'manual' }) };
    const installFlags = [
      `--coordinator=${coordinator.origin}`,
      `--name=${name}`,
      ...(coordinator.protocol === 'http:' ? ['--allow-plain-http'] : []),
      ...Object.entries(labels).map((label) => `--label=${label.join('=')}`),
      ...agentFlags,
    ];
    const ttlSeconds = TOKEN_SPARE_SECONDS + flags.timeout / 1000;
    const joined = await withJoinToken(client, { hosts: [name], ttlSeconds }, async (joinToken) => {
      await machine.install(binary, { flags: installFlags, joinToken, report });
      return awaitAgent(client, name, context);
    });
    await client.call('setHostSsh', { params: { name }, body: { destination: ssh } });
    return { name, result: existing ? 'updated' : 'added', detail: describeAgent(joined) };
  });
}

/** An agent keeps its name for good. A new one takes the name that the user called it by, or else the machine's. */
function nameOf({ name, destination: { host } }: ListedHost, machine: Machine): string {
  const { installedName } = machine;
  if (name !== undefined && name !== (installedName ?? name))
    throw new MusterError('conflict', `its agent is installed as ${installedName}, and cannot become ${name}`);
  const isTelling = (text: string): boolean =>
    !isIP(text) && !/^localhost\b/.test(text) && hostNameSchema.safeParse(text).success;
  return name ?? installedName ?? [host, machine.facts.hostname].find(isTelling) ?? `ip-${host.replace(/\W/g, '-')}`;
}
