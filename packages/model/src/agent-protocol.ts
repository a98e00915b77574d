// The messages between an agent and the coordinator: one JSON object per WebSocket text frame.
// Unknown fields are dropped, so either side can add one without a new protocol version.
import * as z from 'zod';
import { agentHomeSchema } from './agent-home.ts';
import { chipEventSchema, chipFactsSchema } from './chip.ts';
import { chipIdSchema, idSchema, labelsSchema, nameSchema } from './common.ts';
import { containerOrderSchema, containerSupportSchema } from './container.ts';
import { execCreditShape, execDataShape, execEndShape, execOrderShape } from './exec.ts';
import { hostConditionSchema } from './host.ts';
import { uploadHashSchema } from './inputs.ts';
import { kubeletListingSchema } from './kubelet-listing.ts';
import { leaseOrdersSchema, peerPortSchema, WITNESSES_PER_HOST } from './lease-protocol.ts';
import { limits } from './limits.ts';
import { chipSeriesSchema } from './overview.ts';
import { briefAnswerSchema, guardedCommandSchema, podBriefSchema, podNewsSchema } from './pod-brief.ts';
import { ownerKindSchema } from './pod.ts';
import { stoppingItsList } from './problems.ts';
import { gracefulSignalSchema } from './signals.ts';
import { demandSchema, progressSchema, readinessSchema, unixUserSchema } from './template.ts';

export const PROTOCOL_VERSION = 1;
/** Goes up when orders gain a field that an agent must not ignore. See `agentLevelFor` for what each level can run. */
export const AGENT_LEVEL = 4;
export const TROUBLE_CHARACTERS = 1024;
export const MARK_CHARACTERS = 128;

/** Enough to account for a pod that the coordinator's database does not know. */
export const podIdentitySchema = z.object({
  id: idSchema,
  name: z.string().max(128),
  namespace: nameSchema,
  owner: z.object({ kind: ownerKindSchema, name: nameSchema, uid: idSchema }),
  rank: z.int().min(0),
  attempt: z.int().min(0),
  chips: z.array(chipIdSchema).max(limits.chipsPerHost),
  demand: demandSchema,
  port: z.int(),
  /** It is frozen whenever its host has no lease. */
  freezes: z.literal(true).optional(),
});
export type PodIdentity = z.infer<typeof podIdentitySchema>;

/** A Kubernetes pod that stands for one of Muster's, as its node shows it. */
const nodePodSchema = z.object({ uid: z.guid(), identity: podIdentitySchema });
export type NodePod = z.infer<typeof nodePodSchema>;

/** It changes whenever a pod could have come to the node and gone unseen. An agent that cannot see pods come has none. */
const watchIdSchema = z.string().max(64).optional();

export const podExitSchema = z.object({
  /**
   * `exited`: the command ended or could not start. `disconnected`: it was killed by `onDisconnect: stop`.
   * `vanished`: it died along with its agent or its host, or the host has no record of it.
   */
  cause: z.enum(['exited', 'disconnected', 'vanished']),
  /** As a shell gives it, 128 plus the number for a signal. Null when nothing recorded one. */
  code: z.int().nullable(),
  logTail: z.string().max(limits.logTailBytes),
  /** With a process for each chip: the rank of the one that failed. The others run on until the pod is stopped. */
  processRank: z.int().min(0).optional(),
  /** What was wrong with the host, if that is why the command could not start. */
  hostFault: z.string().max(TROUBLE_CHARACTERS).optional(),
});
export type PodExit = z.infer<typeof podExitSchema>;

export const podReportSchema = z.object({
  id: idSchema,
  /**
   * `starting` while `setup` runs, and while a deferred `preload` command loads. `waiting` while a deferred pod
   * lacks only its assignment. `ended` once every process of the pod is gone, which frees its chips.
   */
  state: z.enum(['starting', 'waiting', 'running', 'ended']),
  /** Only ever true while `running`. */
  ready: z.boolean(),
  /** Always present once `ended`, and earlier when a leftover process will not die. */
  exit: podExitSchema.nullable(),
  /** It exited with code 0 before any order to stop had come. One that saves on being asked may exit 0 too. */
  unasked: z.boolean().optional(),
  /** It was told to stop, which a database that was restored from a backup may not know. */
  stopping: z.boolean().optional(),
  /** With a process for each chip: the ranks of those that have exited with code 0 unasked, in that order. */
  finishedProcesses: z.array(z.int().min(0)).max(limits.chipsPerHost).optional(),
  /** Present from the instant that its progress is overdue until it makes some: how long ago it last did. */
  stalledMs: z.number().min(0).optional(),
  /** Its folder was deleted under it. */
  folderLost: z.boolean().optional(),
  /** It cannot go on without that folder, and holds its chips until it is stopped. */
  stranded: z.boolean().optional(),
  /** What a pod that is `starting` is waiting on, such as an image that cannot be pulled. */
  trouble: z.string().max(TROUBLE_CHARACTERS).optional(),
});
export type PodReport = z.infer<typeof podReportSchema>;

const chipsReportSchema = z.object({
  /** The last good reading; null until there has been one. */
  chips: z.array(chipFactsSchema).max(limits.chipsPerHost).nullable(),
  /** Why the probe failed, once it has failed several times in a row or has never worked. */
  error: z.string().max(1024).nullable(),
  /** The `askedAt` of the latest `probe` message that arrived before this reading began. */
  askedAt: z.number().nullable(),
  /** The latest ones, oldest first. Each report repeats them, so that none is lost with a connection. */
  events: z.array(chipEventSchema).max(limits.chipEvents).optional(),
});
export type ChipsReport = z.infer<typeof chipsReportSchema>;

const conditionsSchema = z.array(hostConditionSchema).max(limits.conditionsPerHost);

export const nodeNameSchema = z
  .string()
  .regex(/^[a-z0-9][-a-z0-9.]{0,252}$/, 'must be the name of a Kubernetes node, as "kubectl get nodes" shows it');

const addressSchema = z.string().regex(/^[\w.:%-]{1,253}$/, 'must be an IP address or a host name');
const interfaceSchema = z.string().min(1).max(64);

export const hostFactsSchema = z.object({
  /** Changes when the host reboots, which resets its chips. */
  bootId: z.string().max(64).optional(),
  /** The Node that this host is. Its pods are then run by Kubernetes, and none by the agent. */
  kubernetesNode: nodeNameSchema.optional(),
  /** It sends a `kubeletListing` when asked. */
  listsKubelet: z.boolean().optional(),
  /** Left out when the host has no container engine. */
  containers: containerSupportSchema.optional(),
  /** Its hostname, if the host was named after one that it no longer has. */
  machineName: z.string().max(255).optional(),
  agentVersion: z.string().max(64),
  /** Its `AGENT_LEVEL`. Left out, it is 1. */
  agentLevel: z.int().min(1).optional(),
  /** As on a Kubernetes node, where that takes root. */
  cannotFreeze: z.boolean().optional(),
  /** An admin's pods are root here, unless they name another user. */
  defaultsToRoot: z.boolean().optional(),
  peerPort: peerPortSchema.optional(),
  /** Where other hosts reach this one. */
  address: addressSchema,
  /** The network interface that carries `address`. Left out when none does, as behind NAT. */
  interface: interfaceSchema.optional(),
  /** Names its loopback: agents that give the same reach each other at 127.0.0.1. */
  loopbackId: z.string().max(128).optional(),
  /** Where it reached the coordinator. */
  coordinatorAddress: addressSchema.optional(),
  /** Given when `address` is loopback only because the connection was. One of these may serve better. */
  otherAddresses: z
    .array(z.object({ address: addressSchema, interface: interfaceSchema.optional() }))
    .max(limits.addressesPerHost)
    .optional(),
  labels: labelsSchema,
  /** The slice's layout, as Google's metadata server gives it. */
  tpuEnv: z
    .partialRecord(
      z.enum([
        'TPU_ACCELERATOR_TYPE',
        'TPU_NAME',
        'TPU_CHIPS_PER_HOST_BOUNDS',
        'TPU_HOST_BOUNDS',
        'TPU_TOPOLOGY',
        'TPU_TOPOLOGY_WRAP',
        'TPU_TOPOLOGY_ALT',
        'ENABLE_ICI_RESILIENCY',
      ]),
      z.string().max(256),
    )
    .optional(),
  milliCpu: z.int().min(0),
  memoryMiB: z.int().min(0),
});
export type HostFacts = z.infer<typeof hostFactsSchema>;
export type NetworkFacts = Pick<
  HostFacts,
  'address' | 'interface' | 'loopbackId' | 'coordinatorAddress' | 'otherAddresses'
>;

const v = z.literal(PROTOCOL_VERSION, `only protocol version ${PROTOCOL_VERSION} is spoken here`);

// These two go both ways; see exec-flow.ts.
const execDataSchema = z.object({ v, type: z.literal('execData'), ...execDataShape });
const execCreditSchema = z.object({ v, type: z.literal('execCredit'), ...execCreditShape });

export const agentMessageSchema = z.discriminatedUnion('type', [
  // First on every connection, and complete: a pod it leaves out is not on the host.
  // One `pod` message for each of them follows it at once, since their log tails would not fit in one frame.
  z.object({
    v,
    type: z.literal('hello'),
    host: hostFactsSchema,
    home: agentHomeSchema.optional(),
    chips: chipsReportSchema,
    /** Left out until every check has run once. */
    conditions: conditionsSchema.optional(),
    pods: z.array(stoppingItsList(podIdentitySchema)),
    /** On a Kubernetes node: those that run there, or that the kubelet may yet start. */
    nodePods: z.array(stoppingItsList(nodePodSchema)).optional(),
    /** And the UIDs of other people's that have chips there. */
    otherPods: z.array(stoppingItsList(z.guid())).optional(),
    watchId: watchIdSchema,
    /** The last that it was given, or null. An agent that leaves it out is given none. */
    mark: z.string().max(MARK_CHARACTERS).nullable().optional(),
  }),
  // One that is `quiet` needs no answer, and gets one only ahead of an order for a pod that needs a lease.
  z.object({
    v,
    type: z.literal('heartbeat'),
    sentAt: z.number(),
    quiet: z.boolean().optional(),
    watchId: watchIdSchema,
  }),
  z.object({ v, type: z.literal('chips'), ...chipsReportSchema.shape }),
  z.object({
    v,
    type: z.literal('readings'),
    requestId: z.int(),
    chips: z.array(chipSeriesSchema).max(limits.chipsPerHost),
  }),
  // All that hold now.
  z.object({ v, type: z.literal('conditions'), conditions: conditionsSchema }),
  // Replaces that fact of the `hello`, when the engine has failed or has come to work.
  z.object({ v, type: z.literal('containers'), containers: containerSupportSchema.optional() }),
  z.object({ v, type: z.literal('pod'), ...podReportSchema.shape }),
  // On a Kubernetes node: follows a `welcome` that asks for it, and each change.
  z.object({ v, type: z.literal('kubeletListing'), ...kubeletListingSchema.shape }),
  z.object({ v, type: z.literal('briefAnswer'), requestId: z.int(), ...briefAnswerSchema.shape }),
  // Of a pod that it was given a `brief` on.
  z.object({ v, type: z.literal('podNews'), ...podNewsSchema.shape }),
  // Every Kubernetes pod that the agent has seen stand for the pod, oldest first, be it long gone.
  z.object({
    v,
    type: z.literal('podTrace'),
    requestId: z.int(),
    watchId: watchIdSchema,
    objects: z.array(stoppingItsList(z.object({ uid: z.guid(), placeholder: z.boolean(), mayRun: z.boolean() }))),
  }),
  // A pod that freezes has been sent SIGKILL, and has not ended. It will run no more.
  z.object({ v, type: z.literal('killed'), id: idSchema }),
  // It has stored this term, and so gives up earlier ones.
  z.object({
    v,
    type: z.literal('termTaken'),
    term: idSchema,
    unreachable: z.array(z.string().max(253)).max(WITNESSES_PER_HOST),
  }),
  // It vouches for this term of another host no more, and every lease that it gave has run out.
  z.object({ v, type: z.literal('termReleased'), term: idSchema }),
  // Its own lease ran out, which froze its pods.
  z.object({ v, type: z.literal('leaseLapsed') }),
  // Why a pod that was ordered has not started yet. The host goes on trying.
  z.object({ v, type: z.literal('preparing'), id: idSchema, trouble: z.string().max(1024) }),
  z.object({
    v,
    type: z.literal('log'),
    requestId: z.int(),
    /** Null when the host no longer has the pod's log. */
    chunk: z.object({ base64: z.base64(), offset: z.int().min(0), ended: z.boolean() }).nullable(),
  }),
  execDataSchema,
  execCreditSchema,
  // Follows all of the command's output.
  z.object({ v, type: z.literal('execEnd'), ...execEndShape }),
]);
export type AgentMessage = z.infer<typeof agentMessageSchema>;

export const podOrderSchema = z.object({
  identity: podIdentitySchema,
  command: z.array(z.string()),
  env: z.record(z.string(), z.string()),
  container: containerOrderSchema.optional(),
  setup: z.string().optional(),
  workingDir: z.string().optional(),
  upload: uploadHashSchema.optional(),
  /** The pod fails with this message instead of starting. */
  refusal: z.string().optional(),
  user: unixUserSchema.optional(),
  /** Without a `user`, it is not to be root even where the agent's pods are. */
  unprivileged: z.boolean().optional(),
  /** The variables whose values are masked in its output. */
  secretNames: z.array(z.string()).optional(),
  readiness: readinessSchema.optional(),
  progress: progressSchema.optional(),
  stopOnDisconnect: z.boolean(),
  /** What its program is sent when the order to stop is `SIGTERM`, if not that. */
  gracefulSignal: gracefulSignalSchema.optional(),
  /** Present when the command starts a process for each chip: how many. */
  processes: z.int().min(1).optional(),
  /** Whether `$RANK_TABLE_FILE` names the rank table too. */
  rankTable: z.boolean().optional(),
  /** The command is given `$MUSTER_ASSIGNMENT`. Unless the pod is deferred, that holds `env` from the start. */
  preload: z.boolean(),
  /** An assignment comes later. Without `preload` the command waits for it, and with it the read of that file does. */
  deferred: z.boolean(),
  /** Pods on this host whose chips this one inherits. It starts only when they have ended. */
  after: z.array(idSchema),
});
export type PodOrder = z.infer<typeof podOrderSchema>;

export function needsLease({ stopOnDisconnect, identity }: PodOrder): boolean {
  return stopOnDisconnect || identity.freezes === true;
}

export const assignmentSchema = z.object({
  /** Replaces the pod's own: it may now have another owner, a rank and chips. The id is the same. */
  identity: podIdentitySchema,
  env: z.record(z.string(), z.string()),
  /** It is delivered only when these pods have ended. */
  after: z.array(idSchema),
});
export type Assignment = z.infer<typeof assignmentSchema>;

const peerSchema = z.object({ rank: z.int(), host: z.string(), address: z.string(), port: z.int() });
export type Peer = z.infer<typeof peerSchema>;

const jobPeersSchema = z.object({
  jobUid: idSchema,
  peers: z.array(peerSchema),
  /** The text of `$MUSTER_RANK_TABLE`, for an Ascend job whose table is complete. */
  rankTable: z.string().optional(),
});
export type JobPeers = z.infer<typeof jobPeersSchema>;

/** The same by columns, which pack to less than half the size. */
export const peerColumnsSchema = jobPeersSchema
  .omit({ peers: true })
  .extend({
    ranks: z.array(z.int()),
    hosts: z.array(z.string()),
    addresses: z.array(z.string()),
    ports: z.array(z.int()),
  })
  .refine(
    ({ ranks, hosts, addresses, ports }) => [hosts, addresses, ports].every(({ length }) => length === ranks.length),
    'the columns differ in length',
  );
export type PeerColumns = z.infer<typeof peerColumnsSchema>;

export const stopSignalSchema = z.enum(['SIGTERM', 'SIGKILL']);
export type StopSignal = z.infer<typeof stopSignalSchema>;

export const coordinatorMessageSchema = z.discriminatedUnion('type', [
  // Answers `hello`.
  z.object({
    v,
    type: z.literal('welcome'),
    heartbeatMs: z.number().positive(),
    leaseMs: z.number().positive(),
    /** How long a restarted coordinator would need to take in all of its agents. */
    spreadMs: z.number().min(0).optional(),
    wantsKubeletListing: z.boolean().optional(),
  }),
  // Echoes a heartbeat. The host's lease lasts until `leaseMs` after `sentAt`.
  z.object({ v, type: z.literal('ack'), sentAt: z.number() }),
  // Ahead of the first `orders` on each connection, and after each change. Nothing thaws a pod before it has come.
  z.object({
    v,
    type: z.literal('lease'),
    ...leaseOrdersSchema.shape,
    /** Terms that are left out of `vouchFor`, each of which awaits a `termReleased`. */
    release: z.array(idSchema),
    /** Pods that the kubelet has been told to kill. The agent sees to those that it leaves running. */
    kill: z.array(idSchema),
  }),
  // Each part is safe to repeat, and all that is outstanding is repeated after every `welcome`.
  z.object({
    v,
    type: z.literal('orders'),
    stop: z.array(z.object({ id: idSchema, signal: stopSignalSchema })),
    /** The contents of `$MUSTER_PEERS` for each job with a pod in `start` or `assign`, or one of whose ranks has moved. */
    peers: z.array(jobPeersSchema),
    start: z.array(podOrderSchema),
    /** For deferred pods, which may be in this message's `start`. A pod takes only its first. */
    assign: z.array(assignmentSchema),
    /** Ended pods whose exit is now stored, so the agent need not report them again. */
    forget: z.array(idSchema),
  }),
  // The database's revision, signed, to keep and to show in the next `hello`. It precedes the orders of that revision.
  // A host that is `unconfirmed` since a restore gets no new work until it has joined again.
  z.object({ v, type: z.literal('mark'), mark: z.string().max(MARK_CHARACTERS), unconfirmed: z.boolean().optional() }),
  // One more entry of the `peers` of the next `orders`: its columns as JSON, in Brotli and then base64.
  z.object({ v, type: z.literal('peers'), packed: z.string() }),
  // Asks for measurements that the agent already has: the latest, or the last hour's.
  z.object({ v, type: z.literal('sendReadings'), requestId: z.int(), history: z.boolean() }),
  // An operator has released these conditions. It is repeated on each connection until the agent has dropped them.
  z.object({ v, type: z.literal('releaseConditions'), releaseIds: z.array(z.string()) }),
  // Asks for a reading that begins after this message arrives.
  z.object({ v, type: z.literal('probe'), askedAt: z.number() }),
  // About a pod that Kubernetes no longer lists. The answer, only if nothing of it runs or may yet, is that it ended.
  z.object({ v, type: z.literal('findPod'), podId: idSchema, kubernetesUid: z.guid() }),
  // About a pod of Muster's that the kubelet runs: after each change, and on each connection. With a `requestId` it is answered.
  z.object({
    v,
    type: z.literal('brief'),
    pod: podBriefSchema,
    secretValues: z.array(z.string()).optional(),
    requestId: z.int().optional(),
  }),
  // About a pod whose create may have landed unseen. Only for an agent that has given a `watchId`.
  z.object({ v, type: z.literal('tracePod'), requestId: z.int(), podId: idSchema }),
  // A command that is still `running` when the connection breaks is killed.
  z.object({ v, type: z.literal('guard'), command: guardedCommandSchema, running: z.boolean() }),
  z.object({ v, type: z.literal('readLog'), requestId: z.int(), podId: idSchema, offset: z.int().min(0) }),
  z.object({ v, type: z.literal('exec'), ...execOrderShape }),
  execDataSchema,
  execCreditSchema,
  // Kills the command. There is no answer.
  z.object({ v, type: z.literal('execStop'), execId: z.int() }),
]);
export type CoordinatorMessage = z.infer<typeof coordinatorMessageSchema>;

export type AgentMessageOf<T extends AgentMessage['type']> = Extract<AgentMessage, { type: T }>;
export type CoordinatorMessageOf<T extends CoordinatorMessage['type']> = Extract<CoordinatorMessage, { type: T }>;
export type LogChunk = NonNullable<AgentMessageOf<'log'>['chunk']>;
