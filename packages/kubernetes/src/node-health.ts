import type { V1Node } from '@kubernetes/client-node';
import { healthOf, type HostRecord, timeOf } from '@muster/fleet';
import { UNSEEN_CHIPS } from '@muster/model';
import type { Context } from './context.ts';
import { hasStatus, ignoring } from './errors.ts';
import { eventObject, MESSAGE_CHARACTERS } from './events.ts';
import { hostOfNode } from './node-facts.ts';
import { EVENTS, NODES, pathOf } from './objects.ts';

export const CONDITION = 'MusterHealthy';

interface Verdict {
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
}

/** Undefined while nothing can be said, as when the coordinator has just started. */
function verdictOn(host: HostRecord): Verdict | undefined {
  if (host.state === 'Lost') return { status: 'Unknown', reason: 'HostLost', message: 'its agent has fallen silent' };
  if (host.state === 'Suspect' || !host.judged) return undefined;
  if (host.probeError !== null) return { status: 'Unknown', reason: 'NoChipReading', message: host.probeError };
  const unseen = host.node?.notes?.find(({ name }) => name === UNSEEN_CHIPS);
  const health = healthOf(host);
  const findings = [
    ...host.conditions.map(({ message }) => message),
    ...host.chips
      .filter((chip) => chip.health !== 'Healthy')
      .map((chip) => `chip ${chip.id} is ${chip.health}: ${chip.reason}`),
  ];
  const message = findings.join('; ').slice(0, MESSAGE_CHARACTERS);
  if (health !== 'Healthy') return { status: 'False', reason: health, message };
  if (unseen && findings.length === 0) return { status: 'Unknown', reason: 'ChipsUnseen', message: unseen.message };
  return findings.length > 0
    ? { status: 'False', reason: 'Degraded', message }
    : { status: 'True', reason: 'Healthy', message: 'Muster finds no fault' };
}

/** Shows each host's health on its Node, as a condition and an event for each change. Nothing is renewed. */
export async function showHealth({ engine, api, nodes, clock, log }: Context, name: string): Promise<void> {
  const patch = async (condition: object): Promise<void> => {
    const body = { status: { conditions: [{ type: CONDITION, ...condition }] } };
    const path = `${pathOf(NODES, { name })}/status`;
    const patched = await api.call<V1Node>('PATCH', path, { body, patch: 'strategic-merge' }).catch(ignoring(404));
    if (patched) nodes.remember(patched);
  };
  const node = nodes.get({ name });
  const shown = node?.status?.conditions?.find(({ type }) => type === CONDITION);
  const host = hostOfNode(engine.fleet, name);
  if (!host) return shown && patch({ $patch: 'delete' });
  const verdict = verdictOn(host);
  if (!node || !verdict || (shown?.reason === verdict.reason && (shown.message ?? '') === verdict.message)) return;

  const { status, reason, message } = verdict;
  const at = clock.now();
  // The event goes first: after a lost answer the condition may already be there, and the change be forgotten.
  if (shown || status !== 'True') {
    const uid = node.metadata?.uid;
    const body = eventObject(
      { apiVersion: 'v1', kind: 'Node', name, uid },
      { type: reason, warning: status !== 'True', message, at },
      [uid, JSON.stringify(shown), reason, message].join('\n'),
    );
    await api.call('POST', pathOf(EVENTS, { namespace: 'default' }), { body }).catch((error: unknown) => {
      if (hasStatus(error, 403)) log.warn({ node: name }, error.message);
      else if (!hasStatus(error, 409)) throw error;
    });
  }
  const lastTransitionTime = shown?.status === status ? shown.lastTransitionTime : timeOf(at);
  await patch({ ...verdict, lastHeartbeatTime: timeOf(at), lastTransitionTime });
}
