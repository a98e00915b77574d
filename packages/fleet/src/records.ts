// What the coordinator stores. Records are never changed in place, and times are milliseconds since 1970.
import type {
  Charge,
  ChipEvent,
  ChipFacts,
  ChipHealth,
  ClaimSpec,
  Fault,
  HostCondition,
  HostFacts,
  HostState,
  IncidentStage,
  JobPhase,
  JobSpec,
  Labels,
  Level,
  PodExit,
  PodIdentity,
  PodReport,
  PoolSpec,
  Role,
} from '@muster/model';
import type { ChipModel } from './chip-models.ts';
import type { ForeignJob, ForeignPod, NodeWord, PluginFault } from './foreign.ts';
import type { QuotaRecord } from './quotas.ts';
import type { RestoreHoldRecord } from './restore-hold.ts';
import type { ChipFault, Cordon, HostTask, Latch, PauseRecord, PolicyRecord, Strike } from './health-records.ts';
import type { Instance, InstanceSetRecord } from './instance-sets.ts';
import type { SecretRecord } from './inputs.ts';
import type { NodeRecord, PodObjectRecord } from './kubernetes-records.ts';
import type { LoanRecord, ScaleGroupRecord, SliceMembership, SliceRecord } from './slice-records.ts';
import type { Source } from './source.ts';

export interface ChipRecord extends Readonly<ChipFacts> {
  /** Stays with the card and chip even when the driver renumbers them. */
  readonly id: number;
  /** False when the latest reading left it out. */
  readonly present: boolean;
  /** The fault code of a drill in progress. */
  readonly drill: string | null;
  /** A second opinion, or the only one on a host without an agent. */
  readonly pluginFaults?: readonly PluginFault[];
  readonly cordon: Cordon | null;
  /** Those in force, those that a rule still counts, and the latest others; oldest first. */
  readonly faults: readonly ChipFault[];
  readonly latch: Latch | null;
  /** Faults and repairs from before this are not held against it. */
  readonly releasedAt: number;
  /** Repaired, but yet to pass its burn-in. */
  readonly unproven: boolean;

  /** This and the rest are the verdict. */
  readonly health: ChipHealth;
  readonly level: Level;
  readonly reason: string;
  readonly networkHealthy: boolean;
  readonly needsReset: boolean;
}

export interface HostRecord {
  /** The host's name. */
  readonly id: string;
  readonly uid: string;
  readonly createdAt: number;
  readonly credentialHash: string;
  /** Set by the operator; they win over the agent's. */
  readonly labels: Labels;
  readonly facts: HostFacts;
  /** As `[user@]host[:port]`, if it was added over SSH. */
  readonly ssh?: string;
  readonly slice?: SliceMembership | undefined;
  readonly state: HostState;
  readonly reason: string;
  readonly connected: boolean;
  readonly probeError: string | null;
  /** On Kubernetes, once this coordinator has looked at the cluster. */
  readonly node?: NodeRecord | undefined;
  /** It only stands for a Kubernetes node, and takes no work. */
  readonly agentless?: boolean;
  readonly nodeWord?: NodeWord;
  /** Why the device plugin's latest report cannot be read. */
  readonly pluginProblem?: string;
  readonly conditions: readonly HostCondition[];
  readonly chips: readonly ChipRecord[];
  /** False from a change in the chips' facts until their health has been judged again. */
  readonly judged: boolean;
  /** One-off faults that are yet to be judged, and the ids of all that the agent last reported. */
  readonly newEvents: readonly ChipEvent[];
  readonly seenEventIds: readonly string[];
  readonly cordon: Cordon | null;
  /** As last judged, such as `chip 3`. */
  readonly failedParts: readonly string[];
  readonly strikes: readonly Strike[];
  readonly probation: { readonly since: number; readonly reason: string } | null;
  readonly quarantine: { readonly since: number; readonly reason: string } | null;
  /** One of its chips needs a reset, and the policy has an attempt left for it. */
  readonly repairDue: boolean;
  readonly task: HostTask | null;
  /** The attempts of the last day. */
  readonly repairs: readonly { readonly at: number; readonly chip: number }[];
}

export interface JobRecord {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: JobSpec;
  readonly phase: JobPhase;
  readonly reason: string;
  /** Waiting for the allocator to fill its vacant ranks. */
  readonly queued: boolean;
  /** While it is queued, what the scale groups are doing about it. */
  readonly scaling?: string;
  /** While it is queued: hosts that take no work from behind it in the queue. */
  readonly reservedHosts?: readonly string[];
  /** Set while it is back in the queue for not being ready in time: when it may try again. */
  readonly heldUntil?: number;
  /** When its latest attempt was placed, plus the grace period of the jobs that it preempted. */
  readonly startsAt?: number;
  /** The jobs that its latest attempt preempted, as `jobAsSeenFrom` words them. */
  readonly victims?: readonly string[];
  /** What its latest attempt was placed on. */
  readonly chipModel?: ChipModel | undefined;
  /** A rank's address has changed under its latest attempt, which an agent that was away has not heard. */
  readonly readdressed?: true | undefined;
  readonly attempt: number;
  /** -1 after a crash with none left, until its charge is settled. */
  readonly retriesLeft: number;
  /** The charges of the incidents up to this number were made good by a refill. */
  readonly refilledAfter?: number;
  /** Set while some of its ranks have finished and others run on, and `Overdue` once that has lasted. */
  readonly partlyFinished?: 'Lately' | 'Overdue' | undefined;
  readonly incidentCount: number;
  readonly instance?: Instance;
  readonly source?: Source;
  readonly foreign?: ForeignJob;
  /** When retention first found it finished. */
  readonly keptSince?: number;
}

export interface StopOrder {
  readonly reason: string;
  readonly since: number;
  /** False when the command had already ended by itself. */
  readonly interrupted: boolean;
  /** Used only once the job is gone; until then its current setting counts. */
  readonly graceMs: number;
  /** When SIGKILL was ordered; null during the grace period. */
  readonly killedAt: number | null;
  /** It was killed because it had not ended when its grace did. */
  readonly outOfGrace?: boolean;
}

export interface PodRecord extends Readonly<PodIdentity> {
  readonly host: string;
  readonly address: string;
  /** Those that its template names, besides its own. */
  readonly namedPorts: Readonly<Record<string, number>>;
  readonly createdAt: number;
  /** Why it was put on this host. */
  readonly placement: string;
  /** Pods on its host that must end before it starts. */
  readonly after: readonly string[];
  /** `pending` until its agent has it. */
  readonly state: 'pending' | PodReport['state'];
  readonly ready: boolean;
  readonly exit: PodExit | null;
  /** When its exit was first reported. */
  readonly exitedAt?: number;
  /** With a process for each chip: those that have finished, in that order, and when the first had. */
  readonly finishedProcesses?: { readonly since: number; readonly ranks: readonly number[] };
  /** Whether it takes up its chips, CPU, memory and port. Outlasts the pod briefly, for its successor. */
  readonly holding: boolean;
  /** Set once the pod no longer fills its rank, even if it had ended by then. */
  readonly stop: StopOrder | null;
  /** Its job has stopped waiting for it to end. */
  readonly abandoned: boolean;
  /** A user deleted its job before it was abandoned, so a new job of the name waits for it even then. */
  readonly holdsName?: boolean;
  /** Why it must be replaced at once. */
  readonly doomed: string | null;
  /** Taken as ended only because its host was removed. */
  readonly writtenOff: boolean;
  /** When its host was last removed. */
  readonly writtenOffAt?: number;
  /** Found on a host but not started by this database. */
  readonly stray: boolean;
  /** When it was first ready, or waiting for its assignment. */
  readonly warmAt: number | null;
  /** When it last made progress, once that is overdue. */
  readonly stalledSince: number | null;
  /** The instance set of its job, both of which it may outlive. */
  readonly instanceSet?: { readonly name: string; readonly uid: string };
  readonly kubernetes?: PodObjectRecord;
  readonly foreign?: ForeignPod;
  /** Why its runtime cannot start it or stop it. */
  readonly trouble?: string | undefined;

  /** It was started ahead of its assignment. This and the rest are for pods that began in a pool. */
  readonly deferred: boolean;
  /** Of the template that it was made from. */
  readonly revision: string;
  /** The ledger: a pod has one such field, and so at most one claim. */
  readonly holder: Holder | null;
  /** Why it must be replaced as soon as it is idle. */
  readonly evicted: string | null;
  /** While it is being restarted for its next claim: when to delete it instead. */
  readonly restartBy: number | null;
  /** For a successor: the pod that it waits beside, and the chips that it was told to expect. */
  readonly succeeds: { readonly podId: string; readonly chips: readonly number[] } | null;
}

export interface Holder {
  readonly claimId: string;
  readonly claimName: string;
  readonly since: number;
  /** Its claim is gone, or no longer names this pool. */
  readonly orphaned: boolean;
}

export interface StartFailure {
  readonly at: number;
  readonly pod: string;
  readonly message: string;
  readonly logTail: string;
  /** Rounds of pods in a row that ended early. */
  readonly streak: number;
  /** No pod is started before this. */
  readonly retryAt: number;
}

export interface PoolRecord {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: PoolSpec;
  readonly revision: string;
  readonly generation: number;
  /** The job whose spares and successors it keeps; null for a user's pool. */
  readonly jobId: string | null;
  /** Pods that count as created but have no host yet. */
  readonly unplaced: number;
  /** The last try found no room, so the next waits for some to appear. */
  readonly starved: boolean;
  /** Worded to follow "the pool is". */
  readonly reason: string;
  readonly failure: StartFailure | null;
  readonly source?: Source;
}

export interface ClaimRecord {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  /** Its `release` has only pods that it was granted. */
  readonly spec: ClaimSpec;
  /** Every pod granted, in order, given back or not. Null where a lost pod awaits its replacement. */
  readonly allocated: readonly (string | null)[];
  /** Pods whose recycling has finished. */
  readonly released: readonly string[];
  readonly guarded: boolean;
  /** Deleted, and kept by its guard. */
  readonly terminating: boolean;
  readonly losses: readonly { readonly at: number; readonly pod: string; readonly reason: string }[];
  /** A stand-in for a stored record that could not be read. */
  readonly unreadable: boolean;
  readonly source?: Source;
}

export interface FaultRecord extends Readonly<Fault> {
  readonly podId: string;
}

/** A pod of a crashed attempt, whose hardware may yet turn out to have been the cause. */
export interface Witness {
  readonly podId: string;
  readonly host: string;
  readonly chips: readonly number[];
  readonly crashed: boolean;
}

export interface IncidentRecord {
  readonly id: string;
  readonly jobId: string;
  readonly jobName: string;
  readonly namespace: string;
  readonly number: number;
  readonly attempt: number;
  readonly openedAt: number;
  readonly stage: IncidentStage;
  readonly stageSince: number;
  readonly scope: 'job' | 'pod';
  /** Replaces the job's own while sub-health is the only fault. */
  readonly mode: 'grace' | 'force' | null;
  /** The first few, for people. */
  readonly faults: readonly FaultRecord[];
  /** All of them, for decisions. */
  readonly faultyPodIds: readonly string[];
  /** Whether anything but the program itself was at fault. */
  readonly external: boolean;
  /** Null until the restart is ordered. */
  readonly charge: Charge | null;
  /** Empty unless it is still open whether hardware was the cause. */
  readonly witnesses: readonly Witness[];
  /** An exit with a code of `failOn`, which fails the job if the charge stands. */
  readonly finalExit?: { readonly at: number; readonly code: number; readonly message: string };
  /** How long after its opening the job may be placed again. */
  readonly backOffMs?: number;
  /** The pods whose grace ran out. */
  readonly killed?: { readonly at: number; readonly ranks: readonly number[]; readonly message: string };
  readonly timeline: readonly { readonly at: number; readonly stage: IncidentStage; readonly message: string }[];
  readonly recoveredAt: number | null;
}

export interface TokenRecord {
  /** Its name. */
  readonly id: string;
  /** Of its secret, which is not kept. */
  readonly hash: string;
  readonly role: Role;
  /** Empty for no limit, as is `hosts`. */
  readonly namespaces: readonly string[];
  readonly users: readonly string[];
  readonly hosts: readonly string[];
  readonly once: boolean;
  readonly usedBy: string | null;
  readonly createdAt: number;
  readonly expiresAt: number | null;
}

export interface Records {
  hosts: HostRecord;
  jobs: JobRecord;
  pods: PodRecord;
  incidents: IncidentRecord;
  pools: PoolRecord;
  claims: ClaimRecord;
  quotas: QuotaRecord;
  instanceSets: InstanceSetRecord;
  tokens: TokenRecord;
  secrets: SecretRecord;
  scaleGroups: ScaleGroupRecord;
  slices: SliceRecord;
  loans: LoanRecord;
  restoreHolds: RestoreHoldRecord;
  policies: PolicyRecord;
  pauses: PauseRecord;
}
export type TableName = keyof Records;
export const TABLE_NAMES: readonly TableName[] = [
  'hosts',
  'jobs',
  'pods',
  'incidents',
  'pools',
  'claims',
  'quotas',
  'instanceSets',
  'tokens',
  'secrets',
  'scaleGroups',
  'slices',
  'loans',
  'restoreHolds',
  'policies',
  'pauses',
];

/** Everything stored, as of one revision. */
export type Snapshot = { revision: number; unreadableClaimIds?: string[] } & { [T in TableName]: Records[T][] };
