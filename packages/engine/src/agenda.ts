import { isDeepStrictEqual } from 'node:util';
import {
  type Change,
  type FleetView,
  holdsUpName,
  isReserving,
  poolOf,
  qualifiedName,
  SCALING,
  TABLE_NAMES,
} from '@muster/fleet';
import { sliceSubjectsOf } from './slices/agenda.ts';

export interface Work {
  /** Of jobs, pools, claims and hosts. Each step takes those of its own kind. */
  readonly ids: readonly string[];
  /** Whether a pod that did not fit before might now. */
  readonly roomGrew: boolean;
}

/** What the next pass has to look at. This is what keeps its cost in step with what changed. */
export class Agenda {
  readonly #ids = new Set<string>();
  #roomGrew = false;

  get isEmpty(): boolean {
    return this.#ids.size === 0 && !this.#roomGrew;
  }

  get roomGrew(): boolean {
    return this.#roomGrew;
  }

  add(ids: Iterable<string | undefined>): void {
    for (const id of ids) if (id !== undefined) this.#ids.add(id);
  }

  addEverything(fleet: FleetView): void {
    if (fleet.scaleGroups.size > 0) this.#ids.add(SCALING);
    for (const table of TABLE_NAMES) if (table !== 'pods') this.#addRows(fleet[table].values());
    for (const { owner, holder } of fleet.pods.values()) this.add([owner.uid, holder?.claimId]);
  }

  #addRows(rows: Iterable<{ id: string }>): void {
    for (const { id } of rows) this.#ids.add(id);
  }

  /** With the owners of its pods, and the jobs whose crash it may yet explain. */
  addHost(fleet: FleetView, host: string): void {
    this.#ids.add(host);
    this.add(fleet.holdersByHost.get(host).map(({ owner }) => owner.uid));
    this.add(fleet.foreignPodsByHost.get(host).map(({ owner }) => owner.uid));
    this.add(fleet.incidentsByWitnessHost.get(host).map(({ jobId }) => jobId));
  }

  addChange(fleet: FleetView, change: Change): void {
    if (change.table === 'jobs') this.add([change.before?.instance?.setId]);
    this.add(sliceSubjectsOf(fleet, change));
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
        if (change.before?.holding && !change.after?.holding) this.#roomGrew = true;
        if (change.before && holdsUpName(change.before)) {
          const { namespace, owner } = change.before;
          this.#addRows(fleet.jobsByName.get(qualifiedName({ namespace, name: owner.name })));
        }
        // A job that is to be switched hot waits for its spare to be warm.
        if (change.after?.owner.kind === 'Spares')
          this.add([fleet.pools.get(change.after.owner.uid)?.jobId ?? undefined]);
        // A repair or a burn-in may be waiting for its chips, or be this very pod.
        if (change.after?.state === 'ended' || change.after?.owner.kind === 'Host') this.add([change.after.host]);
        return this.add([change.before?.owner.uid, change.after?.owner.uid]);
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

  /** Empties the agenda. What a pass then changes goes on it again, for the pass after. */
  take(): Work {
    const work = { ids: [...this.#ids], roomGrew: this.#roomGrew };
    this.#ids.clear();
    this.#roomGrew = false;
    return work;
  }

  putBack({ ids, roomGrew }: Work): void {
    this.add(ids);
    this.#roomGrew ||= roomGrew;
  }
}
