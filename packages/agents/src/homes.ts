// A copy of an agent's folder has its credential, but not its pods. Were it let in, they would be taken to have vanished.
import type { FleetView, HostRecord } from '@muster/fleet';
import type { AgentHome, AgentMessageOf } from '@muster/model';

export interface Incumbent {
  /** That of the last agent to be let in, which the database may not have yet. */
  home: AgentHome | undefined;
  /** It is connected, and has not fallen silent. */
  isHeard: boolean;
}

/** Why this agent may not speak for the host, short enough for a close frame; null if it may. */
export function whyRefused(
  fleet: FleetView,
  host: HostRecord,
  { home, host: { address } }: AgentMessageOf<'hello'>,
  { home: known = host.home, isHeard }: Incumbent,
): string | null {
  if (home?.copyOf !== undefined) return "its data folder is a copy of another agent's";
  if (!home || !known) return null;
  const isSameBoot = home.bootId === known.bootId;
  const isSameMachine =
    home.hardware.length > 0 && known.hardware.length > 0
      ? home.hardware.some((id) => known.hardware.includes(id))
      : isSameBoot || address === host.facts.address;
  const isSameFolder = isSameMachine && home.folderId === known.folderId;
  // The folder's lock has seen to it that the last agent is gone.
  if (isSameFolder && isSameBoot) return null;
  if (isHeard) return 'another agent with the same credential is connected';
  if (isSameFolder) return null;
  if (host.state !== 'Lost') return 'the host has another data folder or machine, whose agent may yet return';
  // After a reboot there is nothing to see.
  const seesPods = isSameMachine && (!isSameBoot || home.pidNamespace === known.pidNamespace);
  const mayHavePods = fleet.holdersByHost.get(host.id).some(({ state }) => state !== 'ended');
  return mayHavePods && !seesPods
    ? 'pods may still run on the host\'s last machine; if that is gone, run "muster delete host"'
    : null;
}
