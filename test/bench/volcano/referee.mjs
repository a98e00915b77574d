// Judges a run by what the API server shows, and by the faults that were really made.
import { createInterface } from 'node:readline';
import { CAPABILITIES, CHIPS, gangNameOf } from './work.mjs';

/** A gang's pods may still be deleted this long after the fault or the drain that struck it. */
const AFTERMATH_MS = 30_000;

const isOnNode = ({ spec, status }) => spec.nodeName && !['Succeeded', 'Failed'].includes(status.phase);
const isRunning = (pod) => pod.status.phase === 'Running' && !pod.metadata.deletionTimestamp;

export class Referee {
  /** By name. */
  gangs = new Map();
  /** The nodes that have a bad chip or are drained. */
  closed = new Set();
  /** Running pods that were deleted: `{ pod, cause }`, with no cause if there was none. */
  deletions = [];
  #pods = new Map();

  async watch(bed) {
    const response = await bed.open('GET', '/api/v1/namespaces/default/pods?watch=true');
    const lines = createInterface(response.on('error', (error) => (this.failure = error)));
    lines.on('error', () => {}).on('close', () => (this.failure ??= new Error('the watch of pods ended')));
    lines.on('line', (line) => {
      const { type, object } = JSON.parse(line);
      const before = this.#pods.get(object.metadata.uid);
      if (type === 'DELETED') this.#pods.delete(object.metadata.uid);
      else this.#pods.set(object.metadata.uid, object);
      const isDeleted = type === 'DELETED' || object.metadata.deletionTimestamp;
      if (before && isRunning(before) && isDeleted) this.#deleted(before);
    });
  }

  runningPodsOf({ name }) {
    return [...this.#pods.values()].filter((pod) => gangNameOf(pod) === name && isRunning(pod));
  }

  gangsOn(node) {
    const pods = [...this.#pods.values()].filter((pod) => isOnNode(pod) && pod.spec.nodeName === node);
    return pods.flatMap((pod) => this.gangs.get(gangNameOf(pod)) ?? []);
  }

  isWhole(gang) {
    return this.runningPodsOf(gang).length === gang.replicas;
  }

  /** Whether the idle healthy nodes, with those that it has, would take it, and its queue has room. */
  fits(gang, nodes) {
    const others = [...this.#pods.values()].filter((pod) => isOnNode(pod) && gangNameOf(pod) !== gang.name);
    const idle = nodes.filter((node) => !this.closed.has(node) && !others.some(({ spec }) => spec.nodeName === node));
    const inQueue = others.filter((pod) => this.gangs.get(gangNameOf(pod))?.queue === gang.queue).length;
    return idle.length >= gang.replicas && (inQueue + gang.replicas) * CHIPS <= CAPABILITIES[gang.queue];
  }

  /** Notes the gangs that are on a closed node now. */
  noteStruck() {
    for (const node of this.closed) for (const gang of this.gangsOn(node)) gang.struckAt = Date.now();
  }

  #deleted(pod) {
    const gang = this.gangs.get(gangNameOf(pod));
    if (this.closed.has(pod.spec.nodeName)) gang.struckAt = Date.now();
    const outranks = (other) => other.priority > gang.priority && !other.outcome && !this.isWhole(other);
    const cause =
      (gang.isDeleted && 'its owner') ||
      (Date.now() - gang.struckAt < AFTERMATH_MS && 'a fault or a drain') ||
      (gang.kind !== 'vcjob' && [...this.gangs.values()].some(outranks) && 'a higher priority');
    this.deletions.push({ pod: pod.metadata.name, cause });
  }
}
