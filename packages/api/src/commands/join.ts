import type { Command } from '@muster/engine';
import { type HostRecord, isLive, newId, put, UNTRIED_HOST } from '@muster/fleet';
import { MusterError } from '@muster/model';

/** Registers a host's credential. Safe to repeat, and never lets one machine take over another's name. */
export function joinHost(name: string, credentialHash: string): Command<void> {
  return ({ fleet, now, random }) => {
    const existing = fleet.hosts.get(name);
    const reply = (): void => undefined;
    // After a restore, a host that could join anew needs nobody's word.
    if (existing?.credentialHash === credentialHash)
      return { plan: existing.unconfirmed ? [put('hosts', { ...existing, unconfirmed: undefined })] : [], reply };
    if (fleet.hostsByCredential.has(credentialHash)) {
      throw new MusterError('conflict', 'this credential belongs to another host; give each agent its own data folder');
    }
    // A reinstalled machine may take its name back, once nothing can still be running under it.
    if (existing && !existing.agentless && (existing.state !== 'Lost' || fleet.holdersByHost.has(name))) {
      throw new MusterError(
        'conflict',
        `a host named ${name} has already joined; choose another name, or run "muster delete host ${name}" if that one is gone`,
      );
    }
    const host: HostRecord = {
      id: name,
      uid: newId(random),
      createdAt: now,
      credentialHash,
      ...UNTRIED_HOST,
      labels: existing?.labels ?? {},
      cordon: existing?.cordon ?? null,
      quarantine: existing?.quarantine ?? null,
      facts: { agentVersion: '', address: '', labels: {}, milliCpu: 0, memoryMiB: 0 },
      state: 'Suspect',
      reason: 'has joined but not yet connected',
      connected: false,
      probeError: null,
      conditions: [],
      chips: [],
      judged: true,
    };
    return { plan: [put('hosts', host)], reply };
  };
}

/** Joins on the strength of a slice's own token. */
export function joinSlice(sliceId: string, name: string, credentialHash: string): Command<void> {
  return (world) => {
    const slice = world.fleet.slicesByWorker.get(name).find(({ id }) => id === sliceId);
    if (!slice)
      throw new MusterError('forbidden', `the join token of slice ${sliceId} does not admit a host named ${name}`);
    // A create that landed late has booted it. The pass would remove the host in the commit that acknowledges it.
    if (!isLive(slice) && slice.status?.gone) throw new MusterError('conflict', `slice ${sliceId} has been deleted`);
    return joinHost(name, credentialHash)(world);
  };
}

/** Joins on the strength of a stored token, which is spent in the same commit if it works once. */
export function joinWithToken(tokenHash: string, name: string, credentialHash: string): Command<void> {
  return (world) => {
    const [token] = world.fleet.tokensByHash.get(tokenHash);
    if (!token || token.unconfirmed) throw new MusterError('unauthorized', 'the join token was revoked');
    if (token.hosts.length > 0 && !token.hosts.includes(name)) {
      throw new MusterError('forbidden', `join token ${token.id} does not admit a host named ${name}`);
    }
    // The host that spent it may never have heard the answer.
    const isRepeat = world.fleet.hosts.get(name)?.credentialHash === credentialHash;
    if (token.usedBy !== null && !isRepeat) {
      throw new MusterError('unauthorized', `join token ${token.id} works once, and ${token.usedBy} has used it`);
    }
    const plan = token.usedBy === null ? joinHost(name, credentialHash)(world).plan : [];
    const spent = token.once && !isRepeat ? [put('tokens', { ...token, usedBy: name })] : [];
    return { plan: [...plan, ...spent], reply: () => undefined };
  };
}
