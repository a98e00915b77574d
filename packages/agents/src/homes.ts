// A copy of an agent's folder has its credential, but not its pods. Were it let in, they would be taken to have vanished.
import { type FleetView, type HostRecord, isKnownDown, mayStillVouch } from '@muster/fleet';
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
  const isSameMachine = hasSameHardware(home, known) ?? (isSameBoot || address === host.facts.address);
  const isSameFolder = isSameMachine && home.folderId === known.folderId;
  // The folder's lock has seen to it that the last agent is gone.
  if (isSameFolder && isSameBoot) return null;
  if (isHeard) return 'another agent with the same credential is connected';
  if (isSameFolder) return null;
  if (host.state !== 'Lost') return 'the host has another data folder or machine, whose agent may yet return';
  // After a reboot there is nothing to see.
  const seesPods = isSameMachine && (!isSameBoot || home.pidNamespace === known.pidNamespace);
  if (seesPods) return null;
  const remedy = 'if that is gone, run "muster delete host"';
  if (fleet.holdersByHost.get(host.id).some(({ state }) => state !== 'ended'))
    return `pods may still run on the host's last machine; ${remedy}`;
  // The newcomer would release terms that it never held. Hosts that are heard soon take terms without a lost witness.
  const mayVouch = fleet.hostsByWitness
    .get(host.id)
    .flatMap(({ terms = [] }) => terms.flatMap((term) => mayStillVouch(fleet, term)))
    .some(({ id }) => id === host.id);
  return mayVouch && !isKnownDown(host) ? `the host's last machine may still vouch for another host; ${remedy}` : null;
}

/** Undefined when there is nothing to compare. Cards get added and replaced, and one may have the same address everywhere. */
function hasSameHardware(a: AgentHome, b: AgentHome): boolean | undefined {
  const hasSameUuid = a.firmwareUuid && b.firmwareUuid ? a.firmwareUuid === b.firmwareUuid : undefined;
  const cards = Math.min(a.hardware.length, b.hardware.length);
  if (cards === 0 || hasSameUuid === false) return hasSameUuid;
  const shared = a.hardware.filter((address) => b.hardware.includes(address)).length;
  return shared > (hasSameUuid ? 0 : cards / 2);
}
