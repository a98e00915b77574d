import {
  type Change,
  type FleetView,
  grantOf,
  hasRestoreHold,
  identityOf,
  isCurrent,
  isDeferred,
  type PodRecord,
  runtimeOf,
  templateOf,
} from '@muster/fleet';
import {
  type Assignment,
  type CoordinatorMessageOf,
  type JobPeers,
  type PodOrder,
  PROTOCOL_VERSION,
  type StopSignal,
} from '@muster/model';
import { asSeenInContainer, containerOrderOf } from './container-order.ts';
import { podEnvironment, rankEnvironment, startDefaults } from './environment/pod-environment.ts';
import { commandOf } from './environment/rank-command.ts';
import { rankTableOf } from './environment/rank-table.ts';
import { type Roster, rosterOf } from './environment/roster.ts';
import { type OpenSecret, openSecretEnv } from './environment/secret-env.ts';
import { FEWEST_PACKED_PEERS, packPeers } from './packed-peers.ts';

/** Keeps a frame of the largest templates well within the limit. */
const PODS_PER_FRAME = 100;

interface HostOrders {
  pods: Map<string, PodRecord>;
  jobsWithNewPeers: Set<string>;
  forget: string[];
}

function signalFor(pod: PodRecord | undefined): StopSignal | undefined {
  if (!pod?.stop || pod.state === 'ended') return undefined;
  return pod.stop.killedAt === null ? 'SIGTERM' : 'SIGKILL';
}

/** Whether it was started ahead of time, now has a rank or a claim, and is not yet known to have heard. */
function awaitsAssignment(pod: PodRecord | undefined): boolean {
  if (!pod || !isDeferred(pod) || !isCurrent(pod) || pod.state === 'running' || pod.state === 'ended') return false;
  return pod.kind === 'rank' || (pod.kind === 'pool' && pod.grant?.orphaned === false && pod.restartBy === null);
}

/** Gathers what each agent must be told after one commit. */
export class Orders {
  readonly #fleet: FleetView;
  readonly #openSecret: OpenSecret | undefined;
  readonly #byHost = new Map<string, HostOrders>();
  readonly #gangs = new Map<string, Roster>();
  readonly #peers = new Map<string, JobPeers>();
  readonly #packedPeers = new Map<JobPeers, CoordinatorMessageOf<'peers'>>();

  constructor(fleet: FleetView, openSecret: OpenSecret | undefined) {
    this.#openSecret = openSecret;
    this.#fleet = fleet;
  }

  addChanges(changes: readonly Change[]): void {
    const placedJobs = new Set<string>();
    for (const change of changes) {
      if (change.table === 'restoreHolds' && !change.after) this.#addAssignments(change.id);
      if (change.table !== 'pods' || !change.after) continue;
      const { before, after } = change;
      const hasMoved = before?.owner.kind !== 'Job' || before.kind !== after.kind || before.address !== after.address;
      if (after.owner.kind === 'Job' && hasMoved && isCurrent(after)) placedJobs.add(after.owner.uid);
      const isNews =
        !before || signalFor(before) !== signalFor(after) || (awaitsAssignment(after) && !awaitsAssignment(before));
      if (isNews) this.#of(after.host).pods.set(after.id, after);
    }
    for (const jobId of placedJobs) {
      for (const { host } of this.#gang(jobId)?.pods ?? []) this.#of(host).jobsWithNewPeers.add(jobId);
    }
  }

  #addAssignments(jobId: string): void {
    for (const pod of this.#fleet.podsByOwner.get(jobId)) {
      if (pod.kind !== 'rank' || !awaitsAssignment(pod)) continue;
      this.#of(pod.host).pods.set(pod.id, pod);
      this.#of(pod.host).jobsWithNewPeers.add(jobId);
    }
  }

  /** All that is outstanding on a host, for an agent that may have missed any of it. */
  addEverything(host: string): void {
    const orders = this.#of(host);
    for (const pod of this.#fleet.holdersByHost.get(host)) {
      orders.pods.set(pod.id, pod);
      const job = this.#fleet.jobs.get(pod.owner.uid);
      const ranksMoved = pod.attempt < (job?.attempt ?? 0) || job?.readdressed;
      const needsPeers = pod.state === 'pending' || awaitsAssignment(pod) || ranksMoved;
      if (pod.kind === 'rank' && isCurrent(pod) && needsPeers) orders.jobsWithNewPeers.add(pod.owner.uid);
    }
  }

  addForget(host: string, podId: string): void {
    this.#of(host).forget.push(podId);
  }

  /** Those with a rank to start come first, since their job is waiting for that and not for the stops elsewhere. */
  hosts(): Iterable<string> {
    const starting = [...this.#byHost].filter(([, { jobsWithNewPeers }]) => jobsWithNewPeers.size > 0);
    return new Set([...starting.map(([host]) => host), ...this.#byHost.keys()]);
  }

  /** The hosts of one gang are given the very same `peers` message. */
  messagesFor(host: string): CoordinatorMessageOf<'orders' | 'peers'>[] {
    const { pods, jobsWithNewPeers, forget } = this.#of(host);
    if (runtimeOf(this.#fleet.hosts.get(host)) === 'kubernetes') jobsWithNewPeers.clear();
    for (const pod of pods.values()) if (pod.runtime !== 'process') pods.delete(pod.id);
    const stop = [...pods.values()].flatMap((pod) => {
      const signal = signalFor(pod);
      return signal ? [{ id: pod.id, signal }] : [];
    });
    const start = [...pods.values()]
      .filter((pod) => pod.state === 'pending' && isCurrent(pod))
      .flatMap((pod) => this.#orderFor(pod));
    // A backup may have given a rank to a spare that never heard, and the rank may run elsewhere since.
    const isInDoubt = (pod: PodRecord): boolean => pod.kind === 'rank' && hasRestoreHold(this.#fleet, pod.owner.uid);
    const assign = [...pods.values()]
      .filter((pod) => awaitsAssignment(pod) && !isInDoubt(pod))
      .map((pod) => this.#assignmentFor(pod));
    const peers = [...jobsWithNewPeers].map((jobUid) => this.#peersOf(jobUid, host));
    if (stop.length + start.length + assign.length + peers.length + forget.length === 0) return [];

    const isPacked = (job: JobPeers): boolean => job.peers.length >= FEWEST_PACKED_PEERS;
    const messages: CoordinatorMessageOf<'orders' | 'peers'>[] = [];
    do {
      // An assignment must not overtake the start of its pod.
      const starts = start.splice(0, PODS_PER_FRAME);
      const assignments = start.length > 0 ? [] : assign.splice(0, PODS_PER_FRAME);
      messages.push(...peers.filter(isPacked).map((job) => this.#packed(job)), {
        v: PROTOCOL_VERSION,
        type: 'orders',
        stop: stop.splice(0),
        peers: peers.filter((job) => !isPacked(job)),
        start: starts,
        assign: assignments,
        forget: forget.splice(0),
      });
    } while (start.length + assign.length > 0);
    return messages;
  }

  #orderFor(pod: PodRecord): PodOrder[] {
    const job = this.#fleet.jobs.get(pod.owner.uid);
    const template = templateOf(this.#fleet, pod);
    if (!template) return [];
    const { setup, workingDir, user, readiness, progress, preload, rankTable } = template;
    const { command, env: commandEnv } = commandOf(template);
    const secrets = openSecretEnv(this.#fleet, pod, this.#openSecret);
    const defaults = startDefaults(pod, this.#fleet.hosts.get(pod.host));
    const env = Object.assign({}, defaults, this.#environmentOf(pod, template.env, secrets.env), commandEnv);
    const stopOnDisconnect = job?.spec.recovery.onDisconnect === 'stop';
    return [
      {
        identity: identityOf(pod),
        command,
        env,
        container: containerOrderOf(template, pod, this.#fleet.hosts.get(pod.host)),
        setup,
        workingDir,
        upload: template.upload,
        refusal: secrets.refusal,
        user,
        unprivileged: (job ?? this.#fleet.pools.get(pod.owner.uid))?.unprivileged,
        secretNames: template.secretEnv && Object.keys(template.secretEnv),
        readiness,
        progress,
        preload,
        deferred: isDeferred(pod),
        stopOnDisconnect,
        gracefulSignal: job?.spec.recovery.signal,
        processes: template.processes === 'perChip' ? template.chips : undefined,
        rankTable,
        after: [...pod.after],
      },
    ];
  }

  #assignmentFor(pod: PodRecord): Assignment {
    const claim = this.#fleet.claims.get(grantOf(pod)?.claimId ?? '');
    // A spare may have waited since before a secret changed.
    const secrets = claim ? {} : openSecretEnv(this.#fleet, pod, this.#openSecret).env;
    const env = this.#environmentOf(pod, claim ? { ...claim.spec.env, MUSTER_CLAIM: claim.name } : {}, secrets);
    return { identity: identityOf(pod), env, after: [...pod.after] };
  }

  /** A pod with a rank gets its job's `env`; any other gets the one given. */
  #environmentOf(pod: PodRecord, env: Record<string, string>, secrets: Record<string, string>): Record<string, string> {
    const host = this.#fleet.hosts.get(pod.host);
    const gang = pod.kind === 'rank' && this.#gang(pod.owner.uid);
    if (!host) return { ...secrets, ...env };
    const variables = gang
      ? rankEnvironment(this.#fleet, gang, pod, host, secrets)
      : podEnvironment({ ...secrets, ...env }, pod, host);
    return templateOf(this.#fleet, pod)?.image === undefined ? variables : asSeenInContainer(variables);
  }

  #peersOf(jobUid: string, host: string): JobPeers {
    const { pods = [], job } = this.#gang(jobUid) ?? {};
    // An agent of level 1 names any table in `$RANK_TABLE_FILE`, so its ranks would start unlike those on newer ones.
    const getsTable = job?.spec.template.rankTable || (this.#fleet.hosts.get(host)?.facts.agentLevel ?? 1) > 1;
    const key = `${jobUid} ${getsTable}`;
    const known = this.#peers.get(key);
    if (known) return known;
    const table = job && getsTable ? rankTableOf(this.#fleet, pods, job.spec) : undefined;
    const peers = {
      jobUid,
      peers: pods.map(({ rank, host, address, port }) => ({ rank, host, address, port })),
      ...(table?.status === 'completed' && { rankTable: JSON.stringify(table) }),
    };
    this.#peers.set(key, peers);
    return peers;
  }

  #packed(job: JobPeers): CoordinatorMessageOf<'peers'> {
    const packed = this.#packedPeers.get(job) ?? packPeers(job);
    this.#packedPeers.set(job, packed);
    return packed;
  }

  #gang(jobId: string): Roster | undefined {
    const job = this.#fleet.jobs.get(jobId);
    if (job && !this.#gangs.has(jobId)) this.#gangs.set(jobId, rosterOf(this.#fleet, job));
    return this.#gangs.get(jobId);
  }

  #of(host: string): HostOrders {
    const orders = this.#byHost.get(host) ?? {
      pods: new Map<string, PodRecord>(),
      jobsWithNewPeers: new Set<string>(),
      forget: [],
    };
    this.#byHost.set(host, orders);
    return orders;
  }
}
