import { WHOLE_CHIP } from '@muster/model';
import { isLocalOnly, isRoutable } from './addresses.ts';
import { Capacity, type CapacityView } from './indexes/capacity.ts';
import { ChipsByNamespace } from './indexes/chips-by-namespace.ts';
import { indexGangs } from './indexes/gangs.ts';
import { MixIndex } from './indexes/mix.ts';
import { Table, type TableView } from './indexes/table.ts';
import { unreadableClaims } from './indexes/unreadable-claims.ts';
import { endpointOf, oldestFirst, qualifiedName } from './names.ts';
import { put, type Write } from './plan.ts';
import type { PauseRecord, PolicyRecord } from './records/health.ts';
import { chipModelKeys, type HostRecord, labelKey, labelsOf } from './records/hosts.ts';
import { type IncidentRecord, isOpen } from './records/incidents.ts';
import type { InstanceSetRecord } from './records/instance-sets.ts';
import { hasEnded, isReserving, type JobRecord } from './records/jobs.ts';
import {
  holdsUpName,
  isCurrent,
  isGangPod,
  isStopping,
  isWaitingPod,
  needsReplacing,
  type PodRecord,
  type SparePod,
  type SuccessorPod,
} from './records/pods.ts';
import {
  type ClaimRecord,
  hasPodsToReturn,
  needOf,
  poolKey,
  poolNameOf,
  type PoolRecord,
  type Standing,
  standingOf,
} from './records/pools.ts';
import { type LoanRecord, type ScaleGroupRecord, type SliceRecord, workersOf } from './records/slices.ts';
import {
  type Change,
  type QuotaRecord,
  type Records,
  type RestoreHoldRecord,
  type SecretRecord,
  type Snapshot,
  TABLE_NAMES,
  type TableName,
  type TokenRecord,
} from './records/tables.ts';
import type { CalendarRecord, LineageRecord } from './records/coordinator.ts';
import { isSchedulable } from './runtimes.ts';

const USES: Partial<Record<Standing, string>> = {
  warm: 'idle',
  cold: 'idle',
  claimed: 'claimed',
  claimedCold: 'claimed',
};

/** The fleet as planners see it: every index, and no way to write. */
export type FleetView = Omit<Fleet, TableName | 'apply' | 'mark' | 'undoTo' | 'pendingChanges' | 'settle'> & {
  readonly [T in TableName]: TableView<Records[T]>;
};

/** All state, in memory. Writes are journalled until `settle`, so a batch that fails to commit can be undone. */
export class Fleet {
  readonly hosts = new Table<HostRecord>();
  readonly jobs = new Table<JobRecord>();
  readonly pods = new Table<PodRecord>();
  readonly incidents = new Table<IncidentRecord>();
  readonly pools = new Table<PoolRecord>();
  readonly claims = new Table<ClaimRecord>();
  readonly quotas = new Table<QuotaRecord>();
  readonly scaleGroups = new Table<ScaleGroupRecord>();
  readonly slices = new Table<SliceRecord>();
  readonly instanceSets = new Table<InstanceSetRecord>();
  readonly loans = new Table<LoanRecord>();
  readonly tokens = new Table<TokenRecord>();
  readonly secrets = new Table<SecretRecord>();
  readonly restoreHolds = new Table<RestoreHoldRecord>();
  readonly policies = new Table<PolicyRecord>();
  readonly pauses = new Table<PauseRecord>();
  readonly lineages = new Table<LineageRecord>();
  readonly calendars = new Table<CalendarRecord>();

  readonly tokensByHash = this.tokens.index((token) => [token.hash]);
  readonly hostsByCredential = this.hosts.index((host) => [host.credentialHash]);
  /** By a label's name, and by its `labelKey`. */
  readonly hostsByLabel = this.hosts.index((host) =>
    Object.entries(labelsOf(host)).flatMap(([name, value]) => [name, labelKey(name, value)]),
  );
  readonly hostsByNode = this.hosts.index(({ facts: { kubernetesNode } }) => (kubernetesNode ? [kubernetesNode] : []));
  readonly hostsByNodeStatus = this.hosts.index(({ nodeStatus }) => (nodeStatus ? [nodeStatus.name] : []));
  readonly hostsByChipModel = this.hosts.index(chipModelKeys);
  readonly hostsByBoot = this.hosts.index(({ facts }) => [facts.bootId ?? '']);
  readonly routableHosts = this.hosts.subset(({ facts }) => isRoutable(facts));
  /** Those that only their own machine can reach. */
  readonly localHostsByLoopback = this.hosts.index(({ facts }) =>
    isLocalOnly(facts.address) ? [facts.loopbackId ?? facts.bootId ?? ''] : [],
  );
  readonly hostsByOtherAddress = this.hosts.index(
    ({ facts }) => facts.otherAddresses?.map(({ address }) => address) ?? [],
  );
  readonly hostsByCoordinatorAddress = this.hosts.index(({ facts }) =>
    facts.coordinatorAddress === undefined ? [] : [facts.coordinatorAddress],
  );
  readonly hostsByWitness = this.hosts.index(({ terms }) => terms?.flatMap(({ witnesses }) => witnesses) ?? []);
  readonly possibleWitnesses = this.hosts.orderedIndex(
    ({ state, facts }) => (facts.peerPort && state !== 'Lost' ? '' : undefined),
    (a, b) => Number(a.uid > b.uid) - Number(a.uid < b.uid),
  );
  readonly unjudgedHosts = this.hosts.subset((host) => !host.judged);
  readonly quarantinedHosts = this.hosts.subset((host) => host.quarantine !== null);
  readonly condemnedHosts = this.hosts.subset(({ condemnations = [] }) => condemnations.length > 0);
  readonly hostsByCondemnation = this.hosts.index(({ condemnations = [] }) => condemnations.map(({ state }) => state));
  readonly repairedHosts = this.hosts.subset((host) => host.repairs.length > 0);
  readonly hostsByCrashedProgram = this.hosts.index(({ strikes }) => strikes.flatMap(({ program }) => program ?? []));
  readonly hostsOutByRollout = this.hosts.index(({ cordon }) =>
    cordon?.rollout && !cordon.queued ? [cordon.rollout.id] : [],
  );
  readonly hostsQueuedByRollout = this.hosts.index(({ cordon }) =>
    cordon?.rollout && cordon.queued ? [cordon.rollout.id] : [],
  );
  readonly drainingHosts = this.hosts.subset((host) => [host, ...host.chips].some(({ cordon }) => cordon?.drain));
  /** By name. Far quicker to miss in than the table is to look in. */
  readonly hostsInSlices = this.hosts.index(({ id, slice }) => (slice ? [id] : []));
  readonly unschedulableHosts = this.hosts.subset((host) => !isSchedulable(host));

  readonly slicesByGroup = this.slices.index((slice) => [slice.scaleGroup]);
  readonly slicesByWorker = this.slices.index(workersOf);
  readonly loansByHost = this.loans.index(({ hosts }) => [...hosts]);

  readonly jobsByName = this.jobs.index(({ namespace, name, foreign }) =>
    (foreign?.gangName ? [name, foreign.gangName] : [name]).map((each) => qualifiedName({ namespace, name: each })),
  );
  readonly jobsBySet = this.jobs.index(({ instance }) => (instance ? [instance.setId] : []));
  readonly instanceSetsByName = this.instanceSets.index((set) => [qualifiedName(set)]);
  readonly foreignJobs = this.jobs.subset((job) => job.foreign !== undefined);
  readonly queuedJobs = this.jobs.subset((job) => job.queued);
  readonly reservingJobs = this.jobs.subset(isReserving);
  readonly placedJobs = this.jobs.subset((job) => job.attempt > 0 && !hasEnded(job));
  readonly heldJobs = this.jobs.subset((job) => job.held !== undefined && !hasEnded(job));
  readonly incidentsByJob = this.incidents.index((incident) => [incident.jobId]);
  readonly openIncidentsByJob = this.incidents.index((incident) => (isOpen(incident) ? [incident.jobId] : []));
  readonly incidentsByStruckHost = this.incidents.index(({ struck = [] }) => struck.map(({ host }) => host));
  readonly incidentsByInvolvedHost = this.incidents.index(({ involved }) => involved.map(({ host }) => host));

  readonly podsByName = this.pods.index((pod) => [qualifiedName(pod)]);
  readonly podsByOwner = this.pods.index((pod) => [pod.owner.uid]);
  readonly endingByJobName = this.pods.index((pod) =>
    holdsUpName(pod) ? [qualifiedName({ namespace: pod.namespace, name: pod.owner.name })] : [],
  );
  readonly stoppingByOwner = this.pods.index((pod) => (isStopping(pod) ? [pod.owner.uid] : []));
  readonly endedByOwner = this.pods.index((pod) => (pod.state === 'ended' ? [pod.owner.uid] : []));
  readonly troubledByOwner = this.pods.index((pod) => (pod.trouble && pod.state !== 'ended' ? [pod.owner.uid] : []));
  readonly holdersByHost = this.pods.index((pod) => (pod.holding ? [pod.host] : []));
  readonly podsByRemovedHost = this.pods.index((pod) => (pod.hostRemovedAt === undefined ? [] : [pod.host]));
  readonly leasedByJobName = this.pods.index(({ mayRunUntil, namespace, owner }) =>
    mayRunUntil === undefined || owner.kind !== 'Job' ? [] : [qualifiedName({ namespace, name: owner.name })],
  );
  readonly holdersByEndpoint = this.pods.index(({ holding, address, port, namedPorts }) =>
    holding ? [port, ...Object.values(namedPorts)].map((each) => endpointOf(address, each)) : [],
  );

  /** Read through `gangOf`. */
  readonly gangs = indexGangs(this.pods.part(isGangPod));

  readonly #waitingPods = this.pods.part(isWaitingPod);
  readonly #sparePods = this.#waitingPods.part((pod): pod is SparePod => pod.kind === 'spare' && isCurrent(pod));
  readonly #successorPods = this.#waitingPods.part(
    (pod): pod is SuccessorPod => pod.kind === 'successor' && isCurrent(pod),
  );
  readonly spares = this.#sparePods.subset(({ holding }) => holding);
  readonly sparesByJob = this.#sparePods.index(({ owner }) => [owner.uid]);
  readonly successorsByJob = this.#successorPods.index(({ owner }) => [owner.uid]);
  readonly successorsByPredecessor = this.#successorPods.index(({ succeeds }) => [succeeds.podId]);
  readonly jobsShortOfSpares = this.jobs.subset(({ spareLaunch }) => spareLaunch?.starved === true);

  readonly #foreignPods = this.pods.part((pod) => pod.kind === 'foreign');
  readonly foreignPodsByHost = this.#foreignPods.index(({ host }) => [host]);
  readonly foreignPodsByNode = this.#foreignPods.index(({ node }) => [node]);

  readonly #unknownPods = this.pods.part((pod) => pod.kind === 'unknown');
  readonly unknownPods = this.#unknownPods.subset(() => true);
  readonly unknownByJobName = this.#unknownPods.index(({ namespace, owner }) =>
    owner.kind === 'Job' ? [qualifiedName({ namespace, name: owner.name })] : [],
  );

  // These keep the cost of a claim apart from the size of its pool.
  readonly #poolPods = this.pods.part((pod) => pod.kind === 'pool');
  readonly poolsByName = this.pools.index((pool) => [qualifiedName(pool)]);
  readonly starvedPools = this.pools.subset((pool) => pool.starved);
  readonly podsByStanding = this.#poolPods.index((pod) => {
    const standing = standingOf(pod);
    return standing ? [poolKey(pod.owner.uid, standing)] : [];
  });
  readonly podsByRevision = this.#poolPods.index((pod) => {
    const use = USES[standingOf(pod) ?? 'terminating'];
    return use ? [poolKey(pod.owner.uid, `${use} ${pod.revision}`)] : [];
  });
  readonly warmPodsByPool = this.#poolPods.orderedIndex(
    (pod) => (standingOf(pod) === 'warm' ? pod.owner.uid : undefined),
    oldestFirst,
  );
  readonly podsToReplaceByPool = this.#poolPods.index((pod) => (needsReplacing(pod) ? [pod.owner.uid] : []));
  readonly podsByClaim = this.#poolPods.index(({ grant }) => (grant ? [grant.claimId] : []));
  readonly orphansByPool = this.#poolPods.index(({ grant, owner }) => (grant?.orphaned ? [owner.uid] : []));

  readonly claimsByName = this.claims.index((claim) => [qualifiedName(claim)]);
  readonly claimsByPool = this.claims.index((claim) => [poolNameOf(claim)]);
  readonly needyClaimsByPool = this.claims.orderedIndex(
    (claim) => (needOf(claim) > 0 ? poolNameOf(claim) : undefined),
    oldestFirst,
  );
  readonly returningClaimsByPool = this.claims.index((claim) => (hasPodsToReturn(claim) ? [poolNameOf(claim)] : []));
  readonly unreadableClaimsByPool = this.claims.index((claim) => (claim.unreadable ? [poolNameOf(claim)] : []));

  readonly #capacity = new Capacity();
  readonly capacity: CapacityView = this.#capacity;
  readonly #mix = new MixIndex();
  readonly mix: Pick<MixIndex, 'current'> = this.#mix;
  readonly #chipsByNamespace = new ChipsByNamespace();
  readonly chipsByNamespace: Pick<ChipsByNamespace, 'of'> = this.#chipsByNamespace;
  #journal: Change[] = [];

  constructor(snapshot?: Snapshot) {
    for (const table of TABLE_NAMES) {
      for (const row of snapshot?.[table] ?? []) this.#write(put(table, row));
    }
    for (const claim of snapshot ? unreadableClaims(snapshot) : []) this.#write(put('claims', claim));
    this.settle();
  }

  apply(write: Write): Change {
    const change = this.#write(write);
    this.#journal.push(change);
    return change;
  }

  /** A point in the journal to undo to. */
  mark(): number {
    return this.#journal.length;
  }

  undoTo(mark: number): void {
    for (const { table, id, before } of this.#journal.splice(mark).reverse()) {
      this.#write({ type: 'write', table, id, row: before } as Write);
    }
  }

  /** The journal from `mark` on, with each row once, from its first state to its last. */
  pendingChanges(mark = 0): Change[] {
    const net = new Map<string, Change>();
    for (const change of this.#journal.slice(mark)) {
      const key = `${change.table}/${change.id}`;
      const first = net.get(key);
      net.set(key, first ? ({ ...change, before: first.before } as Change) : change);
    }
    return [...net.values()].filter(({ before, after }) => before !== after);
  }

  /** Makes the journalled writes final. */
  settle(): void {
    this.#journal = [];
    this.#mix.settle();
  }

  #write({ table, id, row }: Write): Change {
    const before = (this[table] as Table<Records[TableName]>).set(id, row);
    const change = { table, id, before, after: row } as Change;
    if (change.table === 'hosts') this.#recountHost(id, change.before, change.after);
    if (change.table === 'pods') this.#recount(change.before, change.after);
    this.#mix.follow(change);
    this.#chipsByNamespace.follow(change);
    return change;
  }

  /** What others have taken of a Kubernetes node counts as one more pod would. */
  #recountHost(host: string, before: HostRecord | undefined, after: HostRecord | undefined): void {
    const count = (node: HostRecord['node'], sign: 1 | -1): void => {
      if (!node) return;
      const { chips, ...rest } = node.taken;
      this.#capacity.count({ host, chips: [...chips], demand: { chipShare: WHOLE_CHIP, ...rest } }, sign);
    };
    count(before?.node, -1);
    count(after?.node, 1);
    this.#capacity.sort(host, after);
  }

  #recount(before: PodRecord | undefined, after: PodRecord | undefined): void {
    const pod = after ?? before;
    if (!pod || (before?.holding === after?.holding && before?.chips === after?.chips)) return;
    if (before?.holding) this.#capacity.count(before, -1);
    if (after?.holding) this.#capacity.count(after, 1);
    this.#capacity.sort(pod.host, this.hosts.get(pod.host));
  }
}
