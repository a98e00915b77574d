import type { V1Node, V1Taint } from '@kubernetes/client-node';
import { type Change, eventHappened, FLEET, type HostRecord, warn } from '@muster/fleet';
import type { Context } from './context.ts';
import { hasStatus } from './errors.ts';
import { anyHostOfNode } from './foreign/node-status.ts';
import { TAINT } from './objects.ts';
import { isPrecaution, precautionsAllowed, taintCauseOf } from './taint-cause.ts';
import { WorkQueue } from './work-queue.ts';

const PATCHES_AT_ONCE = 8;
/** A faulty pod is worse than one that may come back to its node. */
const WAIT_AT_MOST_MS = 5000;
const PRECAUTIONS = '(precautions)';

function isOwn({ key, effect }: V1Taint): boolean {
  return key === TAINT && effect === 'NoSchedule';
}

function shownOn(node: V1Node): string | undefined {
  const taint = node.spec?.taints?.find(isOwn);
  return taint && (taint.value ?? '');
}

function precautionKeyOf(node: V1Node): string | undefined {
  return isPrecaution(shownOn(node)) ? PRECAUTIONS : undefined;
}

/** Keeps a NoSchedule taint on each Node where a scheduler could hand out bad hardware. */
export class NodeTainter {
  readonly #context: Context;
  readonly #queue: WorkQueue;
  readonly #waiters = new Map<string, (() => void)[]>();
  /** The nodes that would have a precaution, were there not too many. */
  readonly #passedOver = new Set<string>();
  /** Those whose precaution has been sent, and may not show yet. */
  readonly #sending = new Set<string>();
  #isForbidden = false;

  constructor(context: Context) {
    this.#context = context;
    this.#queue = new WorkQueue(context, PATCHES_AT_ONCE, (name) => this.#converge(name));
  }

  look(name: string | undefined): void {
    if (name !== undefined && this.#context.isSynced()) this.#queue.add(name);
  }

  committed(changes: readonly Change[]): void {
    const { engine, nodes } = this.#context;
    const lookAtHost = (host: HostRecord | undefined): void =>
      this.look(host?.facts.kubernetesNode ?? host?.nodeStatus?.name);
    for (const { table, before, after } of changes) {
      if (table === 'hosts') [before, after].forEach(lookAtHost);
      if (table === 'pauses') for (const { metadata } of nodes.values()) this.look(metadata?.name);
      if (table !== 'incidents') continue;
      for (const { reason, host } of (after ?? before)?.faults ?? [])
        if (reason === 'SubHealthFault') lookAtHost(engine.fleet.hosts.get(host));
    }
  }

  /** Resolves once the node has any taint that it is due, or that has been waited for long enough. */
  async tainted(name: string): Promise<void> {
    const node = this.#context.nodes.get({ name });
    if (!node || this.#isForbidden || shownOn(node) !== undefined || this.#wantedOn(name, node) === undefined) return;
    await new Promise<void>((resolve) => {
      const cancel = this.#context.clock.after(WAIT_AT_MOST_MS, () => this.#release(name));
      const waiter = (): void => {
        cancel();
        resolve();
      };
      this.#waiters.set(name, [...(this.#waiters.get(name) ?? []), waiter]);
      this.look(name);
    });
  }

  #release(name: string): void {
    for (const waiter of this.#waiters.get(name) ?? []) waiter();
    this.#waiters.delete(name);
  }

  #wantedOn(name: string, node: V1Node): string | undefined {
    const { engine, nodes } = this.#context;
    const [host, shown] = [anyHostOfNode(engine.fleet, name), shownOn(node)];
    if (engine.automation.state !== 'Running' || host?.judged === false) return shown;
    const cause = host && taintCauseOf(engine.fleet, host, node);
    if (!isPrecaution(cause) || isPrecaution(shown)) return cause;
    const others = nodes.where(precautionKeyOf, PRECAUTIONS).length + this.#sending.size;
    if (others < precautionsAllowed(engine.fleet)) return cause;
    this.#passedOver.add(name);
    return undefined;
  }

  async #converge(name: string): Promise<void> {
    const node = this.#context.nodes.get({ name });
    this.#passedOver.delete(name);
    const value = node && this.#wantedOn(name, node);
    if (node && value !== shownOn(node)) {
      if (isPrecaution(value)) this.#sending.add(name);
      await this.#write(name, node, value).finally(() => this.#sending.delete(name));
      if (isPrecaution(shownOn(node))) for (const other of this.#passedOver) this.look(other);
    }
    this.#release(name);
  }

  async #write(name: string, { metadata, spec }: V1Node, value: string | undefined): Promise<void> {
    const { engine, nodes } = this.#context;
    const own = value === undefined ? [] : [{ key: TAINT, value, effect: 'NoSchedule' }];
    const taints = [...(spec?.taints ?? []).filter((taint) => !isOwn(taint)), ...own];
    // A patch replaces the whole list, so it must fail if someone else has changed the Node meanwhile.
    const patch = { metadata: { resourceVersion: metadata?.resourceVersion }, spec: { taints } };
    try {
      await nodes.send('PATCH', { name }, patch, 404);
      this.#isForbidden = false;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      const warning = warn(FLEET, 'NotTainted', `other schedulers cannot be kept off bad nodes: ${error.message}`);
      if (!this.#isForbidden) engine.report('tainting', eventHappened(warning));
      this.#isForbidden = true;
      this.#release(name);
      throw error;
    }
  }
}
