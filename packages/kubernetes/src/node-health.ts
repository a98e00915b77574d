import type { V1Node } from '@kubernetes/client-node';
import { healthOf, type HostRecord, timeOf } from '@muster/fleet';
import { messageOf } from '@muster/model';
import type { Context } from './context.ts';
import { hasStatus, ignoring } from './errors.ts';
import { eventObject, MESSAGE_CHARACTERS } from './event-object.ts';
import { EVENTS, NODES, pathOf } from './kinds.ts';
import { hostOfNode } from './node-facts.ts';
import { WorkQueue } from './work-queue.ts';

const CONDITION = 'MusterHealthy';
const NODES_AT_ONCE = 8;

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
  const health = healthOf(host);
  const findings = [
    ...host.conditions.map(({ message }) => message),
    ...host.chips
      .filter((chip) => chip.health !== 'Healthy')
      .map((chip) => `chip ${chip.id} is ${chip.health}: ${chip.reason}`),
  ];
  const message = findings.join('; ').slice(0, MESSAGE_CHARACTERS);
  if (health !== 'Healthy') return { status: 'False', reason: health, message };
  return findings.length > 0
    ? { status: 'False', reason: 'Degraded', message }
    : { status: 'True', reason: 'Healthy', message: 'Muster finds no fault' };
}

/** Shows each host's health on its Node, as a condition and an event for each change. Nothing is renewed. */
export class NodeHealth {
  readonly #context: Context;
  readonly #queue: WorkQueue;

  constructor(context: Context) {
    this.#context = context;
    this.#queue = new WorkQueue({ ...context, concurrency: NODES_AT_ONCE, work: (name) => this.#converge(name) });
  }

  look(nodeName: string): void {
    this.#queue.add(nodeName);
  }

  stop(): void {
    this.#queue.clear();
  }

  async #converge(name: string): Promise<void> {
    const { engine, nodes, clock } = this.#context;
    const node = nodes.get({ name });
    const shown = node?.status?.conditions?.find(({ type }) => type === CONDITION);
    const host = hostOfNode(engine.fleet, name);
    if (!host) return shown && this.#patch(name, { $patch: 'delete' });
    const verdict = verdictOn(host);
    if (!node || !verdict || (shown?.reason === verdict.reason && (shown.message ?? '') === verdict.message)) return;

    const at = clock.now();
    const now = timeOf(at);
    // The event goes first: after a lost answer the condition may already be there, and the change be forgotten.
    if (shown || verdict.status !== 'True') await this.#announce(node, verdict, JSON.stringify(shown), at);
    const lastTransitionTime = shown?.status === verdict.status ? shown.lastTransitionTime : now;
    await this.#patch(name, { ...verdict, lastHeartbeatTime: now, lastTransitionTime });
  }

  async #announce(
    { metadata }: V1Node,
    { status, reason, message }: Verdict,
    before: string,
    at: number,
  ): Promise<void> {
    const body = eventObject(
      { apiVersion: 'v1', kind: 'Node', name: metadata?.name, uid: metadata?.uid },
      { type: reason, warning: status !== 'True', message, at },
      [metadata?.uid, before, reason, message].join('\n'),
    );
    try {
      await this.#context.api.call('POST', pathOf(EVENTS, { namespace: 'default' }), { body }).catch(ignoring(409));
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      this.#context.log.warn({ node: metadata?.name }, messageOf(error));
    }
  }

  async #patch(name: string, condition: object): Promise<void> {
    const { api, nodes } = this.#context;
    const body = { status: { conditions: [{ type: CONDITION, ...condition }] } };
    const path = `${pathOf(NODES, { name })}/status`;
    const node = await api.call<V1Node>('PATCH', path, { body, patch: 'strategic-merge' }).catch(ignoring(404));
    if (node) nodes.remember(node);
  }
}
