import { isDeepStrictEqual } from 'node:util';
import {
  type Change,
  type ChangedPods,
  type FleetView,
  grantOf,
  holdsUpName,
  type HostRecord,
  isHeard,
  isKnownDown,
  isReserving,
  needsTerm,
  neighboursOf,
  isSameDate,
  type PodRecord,
  poolOf,
  qualifiedName,
  SCALING,
  TABLE_NAMES,
} from '@muster/fleet';
import { sliceSubjectsOf } from './slice-agenda.ts';

/** By id: the only pods of its own that changed, or null if more did. */
type Changes = Map<string, Set<string> | null>;

export interface Work {
  /** Of jobs, pools, claims and hosts. Each step takes those of its own kind. */
  readonly ids: readonly string[];
  readonly changes: Changes;
  /** Whether a pod that did not fit before might now. */
  readonly roomGrew: boolean;
}

/** What the next pass has to look at. This is what keeps its cost in step with what changed. */
export class Agenda {
  #changes: Changes = new Map();
  #roomGrew = false;

  get isEmpty(): boolean {
    return this.#changes.size === 0 && !this.#roomGrew;
  }

  get roomGrew(): boolean {
    return this.#roomGrew;
  }

  add(ids: Iterable<string | undefined>): void {
    for (const id of ids) if (id !== undefined) this.#changes.set(id, null);
  }

  addEverything(fleet: FleetView): void {
    if (fleet.scaleGroups.size > 0) this.add([SCALING]);
    for (const table of TABLE_NAMES) if (table !== 'pods') this.#addRows(fleet[table].values());
    for (const pod of fleet.pods.values()) this.add([pod.owner.uid, grantOf(pod)?.claimId]);
  }

  #addRows(rows: Iterable<{ id: string }>): void {
    for (const { id } of rows) this.#changes.set(id, null);
  }

  /** With the owners of its pods, and the jobs whose crash it may yet explain. */
  addHost(fleet: FleetView, host: string): void {
    this.add([host]);
    this.add(fleet.holdersByHost.get(host).map(({ owner }) => owner.uid));
    this.add(fleet.foreignPodsByHost.get(host).map(({ owner }) => owner.uid));
    this.add(fleet.incidentsByInvolvedHost.get(host).map(({ jobId }) => jobId));
  }

  addChange(fleet: FleetView, change: Change): void {
    if (change.table === 'jobs') this.add([change.before?.instance?.setId]);
    this.add(sliceSubjectsOf(fleet, change));
    if ((change.table === 'jobs' || change.table === 'pools') && change.before && change.after) {
      const { before, after } = change;
      if (before.exclusions !== after.exclusions || before.volumes !== after.volumes) this.#roomGrew = true;
    }
    switch (change.table) {
      case 'hosts':
        this.#roomGrew = true;
        if (
          change.before?.cordon?.rollout &&
          change.before.cordon !== change.after?.cordon &&
          !change.before.cordon.queued
        ) {
          this.#addRows(fleet.hostsQueuedByRollout.get(change.before.cordon.rollout.id));
        }
        this.#addWitnessed(fleet, change.id, change.before, change.after);
        return this.addHost(fleet, change.id);
      case 'jobs': {
        const { before, after } = change;
        // Only the step that has just tried a waiting job rewords its reason, and need not try it again.
        if (before?.queued && isDeepStrictEqual({ ...before, reason: after?.reason }, after)) return;
        // An edit may change who goes first, or who may be preempted.
        const isEdited = before && after && before.spec !== after.spec;
        const isLifted =
          before && isReserving(before) && (!after?.queued || after.reservedHosts !== before.reservedHosts);
        if (isEdited || isLifted) this.#roomGrew = true;
        return this.add([change.id]);
      }
      case 'quotas':
        this.#roomGrew = true;
        return this.#addRows(fleet.queuedJobs());
      case 'instanceSets':
      case 'pools':
        return this.add([change.id]);
      case 'pods':
        return this.#addPod(fleet, change.before, change.after);
      case 'claims':
        return this.add([
          change.id,
          ...[change.before, change.after].map((claim) => claim && poolOf(fleet, claim)?.id),
        ]);
      case 'policies':
        return this.#addRows(fleet.hosts.values());
      case 'pauses':
        return this.addEverything(fleet);
      case 'restoreHolds':
        if (!change.after) this.#roomGrew = true;
        return this.add([change.id]);
      case 'calendars':
        // Their deadlines were set by the steady clock.
        return isSameDate(change.before, change.after) ? undefined : this.#addRows(fleet.claims.values());
      case 'lineages':
      case 'loans':
      case 'scaleGroups':
      case 'slices':
      case 'secrets':
      case 'tokens':
        return;
      case 'incidents':
        return this.add([change.after?.jobId]);
    }
  }

  /** The hosts that this one is a witness of, or might better be. */
  #addWitnessed(fleet: FleetView, name: string, before: HostRecord | undefined, after: HostRecord | undefined): void {
    const standingOf = (host?: HostRecord): string | undefined =>
      host && [host.state, isHeard(host), isKnownDown(host), host.facts.address].join();
    if (standingOf(before) === standingOf(after)) return;
    for (const witnessed of fleet.hostsByWitness.get(name)) {
      if (witnessed.state === 'Lost' || needsTerm(fleet, witnessed)) this.addHost(fleet, witnessed.id);
    }
    if (after && isHeard(after)) this.#addRows(neighboursOf(fleet, after).filter((host) => needsTerm(fleet, host)));
  }

  #addPod(fleet: FleetView, before: PodRecord | undefined, after: PodRecord | undefined): void {
    if (before?.holding && !after?.holding) this.#roomGrew = true;
    // A repair or a burn-in may be waiting for its chips, or be this very pod.
    if (after?.state === 'ended' || after?.kind === 'task') this.add([after.host]);
    // Its host's terms may have to be revoked.
    if (after?.freezes && after.stop && !before?.stop && fleet.hosts.get(after.host)?.state === 'Lost')
      this.add([after.host]);
    // Others may be waiting to start behind it.
    if (after?.abandoned && !before?.abandoned) this.addHost(fleet, after.host);
    for (const pod of [before, after]) {
      if (!pod) continue;
      // A job of its owner's name may be waiting for it, or have to.
      if (pod.kind === 'unknown' || (holdsUpName(pod) && !fleet.jobs.get(pod.owner.uid)))
        this.#addRows(fleet.jobsByName.get(qualifiedName({ namespace: pod.namespace, name: pod.owner.name })));
      const known = this.#changes.get(pod.owner.uid);
      if (known !== null) this.#changes.set(pod.owner.uid, (known ?? new Set<string>()).add(pod.id));
    }
  }

  /** Since the pass before the one that took `work`. */
  changedPods(fleet: FleetView, work: Work, ownerId: string): ChangedPods {
    const [earlier, since] = [work.changes.get(ownerId), this.#changes.get(ownerId)];
    if (!earlier || since === null) return undefined;
    return [...(since ? new Set([...earlier, ...since]) : earlier)].flatMap((id) => fleet.pods.get(id) ?? []);
  }

  /** Empties the agenda. What a pass then changes goes on it again, for the pass after. */
  take(): Work {
    const work = { ids: [...this.#changes.keys()], changes: this.#changes, roomGrew: this.#roomGrew };
    this.#changes = new Map();
    this.#roomGrew = false;
    return work;
  }

  putBack({ ids, roomGrew }: Work): void {
    this.add(ids);
    this.#roomGrew ||= roomGrew;
  }
}
