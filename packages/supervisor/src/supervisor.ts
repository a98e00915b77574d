import {
  AGENT_LEVEL,
  type AgentHome,
  type AgentMessage,
  type CancelTimer,
  type Clock,
  type HostFacts,
  type Logger,
  type NetworkFacts,
  PROTOCOL_VERSION as v,
  type Random,
} from '@muster/model';
import type { Probe } from '@muster/probes';
import { CheckLoop, type HostChecks } from './check-loop.ts';
import { Connection, type Request } from './connection.ts';
import { Execs } from './execs.ts';
import type { Follower } from './follower.ts';
import { type Kubelet, KubeletListings } from './kubelet-listings.ts';
import { KubernetesKills } from './kubernetes-kills.ts';
import type { LeaseHost } from './lease-host.ts';
import { Lease } from './lease.ts';
import { NodePods, type NodeTraces } from './node-pods.ts';
import type { PodRunner } from './pod-runner.ts';
import { Pods } from './pods.ts';
import { ProbeLoop } from './probe-loop.ts';
import { ReadingHistory } from './reading-history.ts';
import type { Transport } from './transport.ts';

/** The first `hello` is more use with chips in it, but a slow tool must not keep the host silent. */
const FIRST_READING_WAIT_MS = 500;

export interface SupervisorOptions {
  clock: Clock;
  random: Random;
  logger: Logger;
  transport: Transport;
  runner: PodRunner;
  probe: Probe;
  probeIntervalMs: number;
  /** For each check, too. */
  probeTimeoutMs: number;
  checks?: HostChecks;
  /** On a Kubernetes node: what the host shows of its pods. */
  nodeTraces?: NodeTraces | undefined;
  /** And there: sends SIGKILL to the processes of a pod that freezes. */
  killKubernetesPod?: ((podId: string) => void) | undefined;
  /** And there: lists the node's pods. */
  kubelet?: Kubelet | undefined;
  /** And there: keeps the logs of Muster's pods, and sees to their uploads and progress. */
  follower?: Follower | undefined;
  leases: LeaseHost;
  /** Without an address, the host gives that of its end of the connection. */
  host: Omit<HostFacts, 'address'> & { address?: string };
  home?: AgentHome;
  /** Asked on each connection, as interfaces come and go. What it says replaces those facts of `host`. */
  network?: (localAddress: string, remoteAddress?: string) => NetworkFacts;
}

export interface Supervisor {
  /** Runs the checks without waiting for their next round. */
  checkNow(): void;
  /** Tells the coordinator now, and in every later `hello`. */
  setContainers(containers: HostFacts['containers']): void;
  /** Whether a pod that has not ended was given this chip. */
  hasGiven(chip: number): boolean;
  /** Drops the connection and every timer. Pods go on running. */
  stop(): void;
}

/** Runs one host's agent: adopts its pods, reads its chips, and follows the coordinator's orders. */
export function startSupervisor(options: SupervisorOptions): Supervisor {
  const { clock, random, logger, transport, runner, probe, leases, follower } = options;
  const host = { ...options.host };
  let cancelFirstDial: CancelTimer | null = clock.after(FIRST_READING_WAIT_MS, dialOnce);

  const connection = new Connection({
    clock,
    random,
    logger,
    transport,
    onOpen: greet,
    onWelcome: ({ wantsKubeletListing = false }) => listings?.setWanted(wantsKubeletListing),
    onClose() {
      execs.abandonAll();
      follower?.killCommands();
      listings?.setWanted(false);
    },
    onRequest: answer,
    watchId: () => nodePods?.watchId,
    onLease(untilMs) {
      lease.extend(untilMs);
      pods.extendLease(untilMs);
    },
    needsLease: () => pods.anyStops || pods.anyWaits || mayFreeze(),
    isInAHurry: () => pods.anyStops || (mayFreeze() && !lease.isVouchedFor),
  });
  const history = new ReadingHistory(clock);
  const probeLoop = new ProbeLoop({
    onReading: (chips) => history.record(chips),
    clock,
    logger,
    probe,
    intervalMs: options.probeIntervalMs,
    timeoutMs: options.probeTimeoutMs,
    onReport: (report) => {
      connection.send({ v, type: 'chips', ...report });
      dialOnce();
    },
  });
  const checkLoop =
    options.checks &&
    new CheckLoop({
      ...options.checks,
      clock,
      logger,
      timeoutMs: options.probeTimeoutMs,
      onConditions: (conditions) => connection.send({ v, type: 'conditions', conditions }),
    });
  const pods: Pods = new Pods({
    clock,
    logger,
    runner,
    onReport: (report) => connection.send({ v, type: 'pod', ...report }),
    onTrouble: (id, trouble) => connection.send({ v, type: 'preparing', id, trouble: trouble.slice(0, 1024) }),
    beforeFailure: () => checkLoop?.peek(),
    onFailure: () => probeLoop.readSoon(),
    onKilled,
    coverWithLease: () => lease.cover(),
  });
  const lease: Lease = new Lease({
    ...leases,
    clock,
    logger,
    send: (message) => connection.send(message),
    isNeeded: mayFreeze,
    onRenewed: () => pods.releaseUnblocked(),
  });
  const kills = options.killKubernetesPod && new KubernetesKills({ clock, kill: options.killKubernetesPod, onKilled });
  const listings: KubeletListings | undefined =
    options.kubelet &&
    new KubeletListings(options.kubelet, (listing) => connection.send({ v, type: 'kubeletListing', ...listing }));
  const nodePods: NodePods | undefined =
    options.nodeTraces && new NodePods(options.nodeTraces, { clock, random, listing: () => listings?.latest });

  let execs = newExecs();
  let greetings = 0;

  /** A kubelet starts pods without the agent's knowing. */
  function mayFreeze(): boolean {
    return leases.freezer !== undefined && (host.kubernetesNode !== undefined || pods.anyFreezes);
  }

  function onKilled(id: string): void {
    connection.send({ v, type: 'killed', id });
  }

  function newExecs(): Execs {
    return new Execs({ clock, send: (message) => connection.send(message), start: (order) => pods.exec(order) });
  }

  function dialOnce(): void {
    if (cancelFirstDial === null) return;
    cancelFirstDial();
    cancelFirstDial = null;
    connection.dial();
  }

  function greet(localAddress: string, remoteAddress?: string): void {
    greetings++;
    probeLoop.forgetQuestions();
    execs = newExecs();
    const { identities, reports } = pods.declare();
    const facts = { ...host, address: host.address ?? localAddress, ...options.network?.(localAddress, remoteAddress) };
    connection.send({
      v,
      type: 'hello',
      host: {
        ...facts,
        agentLevel: AGENT_LEVEL,
        listsKubelet: listings && true,
        cannotFreeze: leases.freezer ? undefined : true,
        peerPort: leases.peers.port,
      },
      home: options.home,
      chips: probeLoop.report,
      conditions: checkLoop?.conditions,
      pods: identities,
      ...(nodePods && { nodePods: nodePods.declare(), otherPods: nodePods.declareOthers(), watchId: nodePods.watchId }),
    });
    lease.greet();
    for (const report of reports) connection.send({ v, type: 'pod', ...report });
  }

  function answer(request: Request): void {
    switch (request.type) {
      case 'orders':
        return pods.obey(request);
      case 'lease':
        kills?.follow(request.kill);
        return lease.obey(request);
      case 'probe': {
        // The answer lets a crash be blamed on the program, so the host's checks go first.
        const ask = (): void => probeLoop.ask(request.askedAt);
        return checkLoop ? checkLoop.refresh(ask) : ask();
      }
      case 'releaseConditions':
        return checkLoop?.release(request.releaseIds);
      case 'findPod': {
        if (!nodePods?.hasEnded(request.podId, request.kubernetesUid)) return;
        const ended = (logTail = ''): AgentMessage => {
          const exit = { cause: 'exited', code: null, logTail } as const;
          return { v, type: 'pod', id: request.podId, state: 'ended', ready: false, exit };
        };
        return follower ? reply(follower.finish(request.podId), ended) : connection.send(ended());
      }
      case 'tracePod':
        return (
          nodePods &&
          connection.send({ v, type: 'podTrace', requestId: request.requestId, ...nodePods.trace(request.podId) })
        );
      case 'exec':
      case 'execStop':
      case 'execData':
      case 'execCredit':
        return execs.receive(request);
      // Those are for `keepingMarks`.
      case 'mark':
        return;
      case 'sendReadings':
        return connection.send({ v, type: 'readings', requestId: request.requestId, chips: history.read(request) });
      case 'readLog': {
        const { requestId, podId, offset } = request;
        const chunk = pods.readLog(podId, offset);
        if (chunk || !follower) return connection.send({ v, type: 'log', requestId, chunk });
        return reply(follower.readLog(podId, offset), (copied) => ({ v, type: 'log', requestId, chunk: copied }));
      }
      case 'guard':
        return follower?.guard(request.command, request.running);
      case 'brief': {
        const { requestId, pod, secretValues } = request;
        const followed = follower?.follow(pod, secretValues) ?? Promise.resolve({});
        if (requestId !== undefined) reply(followed, (result) => ({ v, type: 'briefAnswer', requestId, ...result }));
      }
    }
  }

  /** The next connection numbers its questions afresh, so an answer that outlasts this one is dropped. */
  function reply<T>(work: Promise<T>, messageFor: (result: T) => AgentMessage): void {
    const askedOn = greetings;
    void work.then((result) => askedOn === greetings && connection.send(messageFor(result)));
  }

  pods.adopt();
  follower?.start((news) => connection.send({ v, type: 'podNews', ...news }));
  nodePods?.start();
  lease.start();
  probeLoop.start();
  checkLoop?.start();
  return {
    checkNow: () => checkLoop?.start(),
    setContainers(containers) {
      host.containers = containers;
      connection.send({ v, type: 'containers', containers });
    },
    hasGiven: (chip) => pods.hasChip(chip),
    stop() {
      cancelFirstDial?.();
      probeLoop.stop();
      checkLoop?.stop();
      pods.stopWatching();
      follower?.stop();
      lease.stop();
      kills?.follow([]);
      listings?.stop();
      nodePods?.stop();
      connection.close();
    },
  };
}
