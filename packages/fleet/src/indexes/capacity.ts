import type { HostRecord } from '../records/hosts.ts';
import type { PodRecord } from '../records/pods.ts';
import { isSchedulable } from '../runtimes.ts';
import { type Room, roomOf } from './room.ts';
import { insertionPoint } from './sorted-list.ts';
import { Usage, type UsageView } from './usage.ts';

const UNUSED: UsageView = new Usage();
const LEAST_ARRIVALS_KEPT = 256;

/** The schedulable hosts that have one and the same room, by name. Once empty, it stays so. */
export interface Peers {
  readonly room: Room;
  readonly hosts: readonly string[];
}

export interface CapacityView {
  usage(host: string): UsageView;
  readonly peersByRoom: ReadonlyMap<string, Peers>;
  /** How many groups of peers have ever formed. */
  readonly formed: number;
  /** Those formed since the count stood at `formed`; undefined if that is too long ago. */
  formedSince(formed: number): readonly Peers[] | undefined;
}

/** Groups hosts by their room as pods come and go, so that placing a pod does not scan the fleet. */
export class Capacity implements CapacityView {
  readonly #peersByRoom = new Map<string, { room: Room; hosts: string[] }>();
  /** Sorted only when someone looks, as a host often changes many times in between. */
  readonly #unsorted = new Map<string, HostRecord | undefined>();
  #formed = 0;
  #latest: Peers[] = [];
  readonly #usage = new Map<string, Usage>();
  readonly #roomKeys = new Map<string, string>();

  get peersByRoom(): ReadonlyMap<string, Peers> {
    this.#catchUp();
    return this.#peersByRoom;
  }

  get formed(): number {
    this.#catchUp();
    return this.#formed;
  }

  usage(host: string): UsageView {
    return this.#usage.get(host) ?? UNUSED;
  }

  formedSince(formed: number): readonly Peers[] | undefined {
    this.#catchUp();
    const start = this.#latest.length - (this.#formed - formed);
    return start < 0 ? undefined : this.#latest.slice(start);
  }

  count(pod: Pick<PodRecord, 'host' | 'chips' | 'demand'>, sign: 1 | -1): void {
    const usage = this.#usage.get(pod.host) ?? new Usage();
    usage.add(pod, sign);
    if (usage.pods > 0) this.#usage.set(pod.host, usage);
    else this.#usage.delete(pod.host);
  }

  /** Call after the host, or its usage, has changed. */
  sort(name: string, host: HostRecord | undefined): void {
    this.#unsorted.set(name, host);
    // A name that comes and goes must not be remembered for ever.
    if (!host) this.#catchUp();
  }

  #catchUp(): void {
    if (this.#unsorted.size === 0) return;
    for (const [name, host] of this.#unsorted) this.#sortNow(name, host);
    this.#unsorted.clear();
  }

  #sortNow(name: string, host: HostRecord | undefined): void {
    const room = host && isSchedulable(host) ? roomOf(host, this.usage(name)) : undefined;
    const before = this.#peersByRoom.get(this.#roomKeys.get(name) ?? '');
    if (before?.room.key === room?.key) return;
    if (before) {
      before.hosts.splice(placeOf(name, before.hosts), 1);
      if (before.hosts.length === 0) this.#peersByRoom.delete(before.room.key);
      this.#roomKeys.delete(name);
    }
    if (!room) return;
    const peers = this.#peersByRoom.get(room.key) ?? this.#form(room);
    peers.hosts.splice(placeOf(name, peers.hosts), 0, name);
    this.#roomKeys.set(name, peers.room.key);
  }

  #form(room: Room): { room: Room; hosts: string[] } {
    const peers = { room, hosts: [] };
    this.#peersByRoom.set(room.key, peers);
    this.#formed++;
    // Catching up on more than there are would be slower than starting over.
    const kept = Math.max(this.#peersByRoom.size, LEAST_ARRIVALS_KEPT);
    if (this.#latest.push(peers) > 2 * kept) this.#latest = this.#latest.slice(-kept);
    return peers;
  }
}

function placeOf(name: string, hosts: readonly string[]): number {
  return insertionPoint(hosts, (other) => other < name);
}
