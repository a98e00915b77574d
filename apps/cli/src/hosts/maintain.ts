// Upgrading and removing the agents of hosts that have joined.
import type { Client } from '@muster/client';
import { type Host, messageOf, MusterError } from '@muster/model';
import { waitFor } from '../wait-for.ts';
import { agentSource } from './agent-source.ts';
import type { RemoveFlags, UpgradeFlags } from './flags.ts';
import { awaitAgent, describeAgent } from './joined-agent.ts';
import type { Machine } from './machine.ts';
import { rollOut, type RolloutHost } from './rollout.ts';
import { destinationOf } from './ssh-access.ts';

interface JoinedHost extends RolloutHost {
  readonly name: string;
  readonly host: Host;
}

export async function upgradeHosts(client: Client, names: string[], flags: UpgradeFlags): Promise<void> {
  if (names.length > 0 === (flags.all ?? false)) throw new MusterError('invalid', 'name some hosts, or pass --all');
  const hosts = flags.all
    ? (await client.list('Host')).filter(({ status }) => status.ssh !== null)
    : await named(client, names);
  if (hosts.length === 0)
    throw new MusterError('notFound', 'no host was added with "muster host add"; name the others');
  const binaryFor = agentSource(client, flags.agentBinaries);

  await rollOut(hosts.map(joinedHostOf), { ...flags, stopsOnFailure: true }, async (joined, context) => {
    const { machine, report } = context;
    const { name, host } = joined;
    requireAgentOf(joined, machine);
    const binary = await binaryFor(machine.architecture);
    const isCurrent = binary.sum === machine.facts.agentSum && host.status.connected;
    if (!isCurrent) await machine.install(binary, { report });
    const after = await awaitAgent(client, name, context);
    if (after.status.probeError !== null && host.status.probeError === null)
      throw new MusterError('unavailable', `the new agent cannot read the chips: ${after.status.probeError}`);
    return { name, result: isCurrent ? 'unchanged' : 'upgraded', detail: describeAgent(after) };
  });
}

export async function removeHosts(client: Client, names: string[], flags: RemoveFlags): Promise<void> {
  const hosts = (await named(client, names)).map(joinedHostOf);
  await rollOut(hosts, { ...flags, stopsOnFailure: false }, async (joined, { machine, timeoutMs, signal, report }) => {
    const { name, host } = joined;
    // An earlier removal may have got as far as the uninstall.
    const isUninstalled = machine.installedName === undefined && !host.status.connected;
    if (!isUninstalled) {
      requireAgentOf(joined, machine);
      if (!flags.force) {
        report('draining');
        await client.call('cordon', { body: { hosts: [name], drain: true, reason: 'it is being removed' } });
        await waitFor(client, { kind: 'Host', name }, { goal: 'Drained', timeoutMs, signal }).catch(
          (cause: unknown) => {
            const advice = 'it stays cordoned, and --force ends its pods';
            throw new MusterError('unavailable', `${messageOf(cause)}; ${advice}`, { cause });
          },
        );
      }
      report('uninstalling');
      await machine.uninstall();
    }
    await client.delete('Host', name);
    return { name, result: 'removed', detail: isUninstalled ? 'no agent was installed' : 'its data folder is kept' };
  });
}

function named(client: Client, names: string[]): Promise<Host[]> {
  return Promise.all([...new Set(names)].map((name) => client.get('Host', name)));
}

function joinedHostOf(host: Host): JoinedHost {
  return { name: host.metadata.name, destination: destinationOf(host), host };
}

/** An address may have passed to another machine since the host was added. */
function requireAgentOf({ name, host: { status } }: JoinedHost, { installedName, facts }: Machine): void {
  if (status.connected && status.bootId !== facts.bootId)
    throw new MusterError('conflict', `the agent of ${name} is connected from another machine`);
  if (installedName === undefined) throw new MusterError('conflict', 'no agent is installed there as a service');
  if (installedName !== name) throw new MusterError('conflict', `the agent there is ${installedName}, not ${name}`);
}
