import type { CalendarKeeper, Engine, EngineOptions, Exec, Runtime } from '@muster/engine';
import type { Change, Fact, PodRecord } from '@muster/fleet';
import { chipsReported, conditionsReported, containersReported, hostUpdated } from '@muster/health';
import {
  type AgentHome,
  type AgentMessage,
  type AgentMessageOf,
  BRIEFED_LEVEL,
  type ChipSeries,
  type ChipsReport,
  type Clock,
  type CoordinatorMessage,
  type CoordinatorMessageOf,
  type ExecResult,
  type LogChunk,
  MusterError,
  needsLease,
  PROTOCOL_VERSION as v,
} from '@muster/model';
import { Briefs } from './briefs.ts';
import type { OpenSecret } from './environment/secret-env.ts';
import { ExecSessions } from './exec-sessions.ts';
import { hostGreeted } from './facts/address.ts';
import { podNewsHeard } from './facts/followed-pod.ts';
import { copyRefused, describeHome, homeFound } from './facts/home.ts';
import { leaseLapsed, termReleased, termTaken } from './facts/lease.ts';
import { nodePodsListed, otherPodsListed } from './facts/node-pods.ts';
import { podDelayed, podKilled, podReported, podsListed } from './facts/pod.ts';
import { whyRefused } from './homes.ts';
import type { HostMonitor } from './host-monitor.ts';
import { KubeletListings } from './kubelet-listings.ts';
import { hostsConcerned, leaseOrdersFor } from './lease-orders.ts';
import { type MarkOptions, Marks } from './marks.ts';
import { Orders } from './orders.ts';
import { Questions, unreachable } from './questions.ts';

const LONGEST_HEARTBEAT_MS = 1000;
const LONGEST_LEASE_MS = 8000;
const SPREAD_MS_PER_HOST = 1;
/** Well within the time that hosts are given to find a restarted coordinator. */
const LONGEST_SPREAD_MS = 30_000;

/** The coordinator's end of one connection to an agent. */
export interface AgentLink {
  send(message: CoordinatorMessage): void;
  close(reason: string): void;
}

export interface AgentSession {
  receive(message: AgentMessage): void;
  closed(): void;
}

interface Connection {
  readonly host: string;
  readonly link: AgentLink;
  readonly questions: Questions;
  readonly execs: ExecSessions;
  /** Orders wait until its hello is committed; then it is told everything. */
  synced: boolean;
  /** Whether its agent has any use for lease orders. */
  keepsLease?: boolean;
  /** And for briefs. */
  takesBriefs?: boolean;
  askedAt: number;
  heardAt: number;
  /** When its latest heartbeat was sent, if that has had no answer. */
  unansweredAt: number | null;
  /** The latest lease orders that it was sent. */
  leaseText?: string;
  watchId?: string | undefined;
}

/** Runs pods through the hosts' agents, over whatever transport is given to `connect`. */
export class ProcessRuntime implements Runtime {
  readonly kubeletListings = new KubeletListings();
  readonly briefs: Briefs;
  readonly #engine: Engine;
  readonly #monitor: HostMonitor;
  readonly #calendar: CalendarKeeper;
  readonly #marks: Marks;
  readonly #clock: Clock;
  readonly #welcome: CoordinatorMessageOf<'welcome'>;
  readonly #connections = new Map<string, Connection>();
  /** By host, the number of the latest connection to have said hello, though it may have closed since. */
  readonly #latestGreeted = new Map<string, number>();
  /** By host, that of the same connection. */
  readonly #homes = new Map<string, AgentHome | undefined>();
  readonly #suspectAfterMs: number;
  readonly #openSecret: OpenSecret | undefined;
  /** Hosts whose lease orders are due, though the commit may not touch them. */
  readonly #greeted = new Set<string>();
  #orders: Orders;
  #connectionsOpened = 0;

  constructor(
    engine: Engine,
    { monitor, calendar }: { monitor: HostMonitor; calendar: CalendarKeeper },
    options: EngineOptions & MarkOptions & { openSecret?: OpenSecret },
  ) {
    const { clock, settings, openSecret } = options;
    this.#engine = engine;
    this.#monitor = monitor;
    this.#calendar = calendar;
    this.#clock = clock;
    this.#suspectAfterMs = settings.suspectAfterMs;
    this.#openSecret = openSecret;
    this.#orders = new Orders(engine.fleet, openSecret);
    engine.onCommit(({ changes }) => this.#dropRemoved(changes));
    this.briefs = new Briefs({
      fleet: engine.fleet,
      openSecret,
      linkTo: (host) => {
        const { takesBriefs, questions, link } = this.#connections.get(host) ?? {};
        return takesBriefs && questions && link ? { questions, send: (message) => link.send(message) } : undefined;
      },
    });
    engine.onCommit(({ changes }) => this.briefs.committed(changes));
    this.#marks = new Marks(engine, options);
    this.#welcome = {
      v,
      type: 'welcome',
      heartbeatMs: Math.min(LONGEST_HEARTBEAT_MS, settings.suspectAfterMs / 3),
      // A lease ends well before its host can be called lost, so its pods are still before they are replaced.
      leaseMs: Math.min(LONGEST_LEASE_MS, settings.lostAfterMs * 0.8),
    };
  }

  /** `host` is who the transport has proved to be at the other end. Nothing it says is taken for another host. */
  connect(host: string, link: AgentLink): AgentSession {
    const connection: Connection = {
      host,
      link,
      questions: new Questions(host, this.#clock),
      execs: new ExecSessions(host, this.#clock, (message) => link.send(message)),
      synced: false,
      askedAt: -Infinity,
      heardAt: -Infinity,
      unansweredAt: null,
    };
    const uid = this.#engine.fleet.hosts.get(host)?.uid;
    const number = ++this.#connectionsOpened;
    let greeted = false;
    return {
      receive: (message) => {
        if (greeted === (message.type === 'hello')) return link.close('hello must come first, and only once');
        if (!greeted && this.#engine.fleet.hosts.get(host)?.uid !== uid) return link.close('this host was removed');
        const refusal = message.type === 'hello' ? this.#refuseCopy(host, message) : null;
        if (refusal !== null) return link.close(refusal);
        if (message.type === 'hello' && this.#changesRuntime(host, message.host.kubernetesNode)) {
          return link.close('this host still has pods, so --kubernetes-node cannot be added, changed or dropped');
        }
        // TCP goes on sending a hello that its agent has given up on, and its list of pods is stale by then.
        if (!greeted && number < (this.#latestGreeted.get(host) ?? 0))
          return link.close('a later connection came first');
        if (!greeted) this.#replace(connection, number);
        greeted = true;
        if (this.#connections.get(host) === connection) this.#receive(connection, message);
      },
      closed: () => {
        if (this.#connections.get(host) !== connection) return;
        this.#drop(connection);
        this.#engine.report(`closed ${host}`, hostUpdated(host, { connected: false }));
      },
    };
  }

  converge(changes: readonly Change[]): void {
    const orders = this.#orders;
    this.#orders = new Orders(this.#engine.fleet, this.#openSecret);
    orders.addChanges(changes);
    const concerned = changes.flatMap((change) => hostsConcerned(this.#engine.fleet, change));
    for (const host of new Set([...this.#greeted, ...concerned])) this.#sendLeaseOrders(this.#connections.get(host));
    for (const host of new Set([...this.#greeted, ...changes.flatMap(hostReleasedBy)])) this.#sendReleases(host);
    this.#greeted.clear();
    for (const host of orders.hosts()) {
      const connection = this.#connections.get(host);
      if (!connection?.synced) continue;
      for (const message of orders.messagesFor(host)) {
        this.#marks.tell(host);
        // So that the pod starts with a whole lease.
        if (message.type === 'orders' && message.start.some(needsLease)) acknowledge(connection);
        connection.link.send(message);
      }
    }
  }

  readChips(host: string, notBefore: number): void {
    const connection = this.#connections.get(host);
    if (!connection || connection.askedAt >= notBefore) return;
    connection.askedAt = this.#clock.now();
    connection.link.send({ v, type: 'probe', askedAt: connection.askedAt });
  }

  async readLog({ id: podId, host }: PodRecord, offset: number): Promise<LogChunk> {
    const connection = this.#connections.get(host);
    if (!connection) throw unreachable(host, 'log');
    const { chunk } = await connection.questions.ask('log', (requestId) =>
      connection.link.send({ v, type: 'readLog', requestId, podId, offset }),
    );
    if (chunk) return chunk;
    throw new MusterError('notFound', `host ${host} has no log of this pod`);
  }

  async readMeasurements(host: string, history: boolean): Promise<ChipSeries[]> {
    const connection = this.#connections.get(host);
    if (!connection) throw unreachable(host, 'readings');
    const { chips } = await connection.questions.ask('readings', (requestId) =>
      connection.link.send({ v, type: 'sendReadings', requestId, history }),
    );
    return chips;
  }

  exec({ id, host }: PodRecord, exec: Exec): Promise<ExecResult> {
    const running = this.#connections.get(host)?.execs.start(id, exec);
    return running ?? Promise.reject(new MusterError('unavailable', `the agent of host ${host} cannot be reached`));
  }

  /** Has the agent report the pod as ended, if nothing of that Kubernetes pod runs on its host, or may yet. */
  findKubernetesPod({ id: podId, host }: Pick<PodRecord, 'id' | 'host'>, kubernetesUid: string): void {
    this.#connections.get(host)?.link.send({ v, type: 'findPod', podId, kubernetesUid });
  }

  /** While this stays the same, the host's agent sees every pod that comes to its node. */
  watchIdOf(host: string): string | undefined {
    return this.#connections.get(host)?.watchId;
  }

  /** What its host has seen of it. Undefined from an agent that does not see pods come. */
  async traceKubernetesPod({ id: podId, host }: PodRecord): Promise<AgentMessageOf<'podTrace'> | undefined> {
    const connection = this.#connections.get(host);
    if (!connection) throw unreachable(host, 'podTrace');
    if (connection.watchId === undefined) return undefined;
    return connection.questions.ask('podTrace', (requestId) =>
      connection.link.send({ v, type: 'tracePod', requestId, podId }),
    );
  }

  #sendLeaseOrders(connection: Connection | undefined): void {
    if (!connection?.synced || !connection.keepsLease) return;
    const message = leaseOrdersFor(this.#engine.fleet, connection.host, this.#welcome.leaseMs);
    const text = JSON.stringify(message);
    if (text !== connection.leaseText) connection.link.send(message);
    connection.leaseText = text;
  }

  /** Returns why, if the hello is from a copy of the host's data folder. */
  #refuseCopy(host: string, hello: AgentMessageOf<'hello'>): string | null {
    const { fleet } = this.#engine;
    const record = fleet.hosts.get(host);
    const isHeard = this.#clock.now() - (this.#connections.get(host)?.heardAt ?? -Infinity) < this.#suspectAfterMs;
    const why = record ? whyRefused(fleet, record, hello, { home: this.#homes.get(host), isHeard }) : null;
    if (why !== null)
      this.#engine.report(`copy ${host}`, copyRefused(host, describeHome(hello.host.address, hello.home), why));
    return why;
  }

  /** What the old runtime started, the new one could neither see nor stop. */
  #changesRuntime(host: string, kubernetesNode: string | undefined): boolean {
    const { hosts, holdersByHost } = this.#engine.fleet;
    return (
      hosts.get(host)?.facts.kubernetesNode !== kubernetesNode &&
      holdersByHost.get(host).some(({ state, kind }) => state !== 'ended' && kind !== 'task')
    );
  }

  #receive(connection: Connection, message: AgentMessage): void {
    const { host } = connection;
    this.#monitor.heard(host);
    connection.heardAt = this.#clock.now();
    switch (message.type) {
      case 'hello':
        return this.#greet(connection, message);
      case 'heartbeat':
        connection.unansweredAt = message.sentAt;
        connection.watchId = message.watchId;
        this.#calendar.heard(host, message.sentAt);
        this.#marks.tell(host, { isIdle: true });
        return message.quiet ? undefined : acknowledge(connection);
      case 'chips':
        return this.#noteChips(connection, message);
      case 'conditions':
        return this.#engine.report(`conditions ${host}`, conditionsReported(host, message.conditions));
      case 'containers':
        return this.#engine.report(`containers ${host}`, containersReported(host, message.containers));
      case 'pod':
        return this.#engine.report(`pod ${host} ${message.id}`, podReported(host, message), () => {
          // A later hello in the same commit may have stored it as unknown, and only this report's repeat will end that.
          const pod = this.#engine.fleet.pods.get(message.id);
          const isSettled = pod?.host !== host || pod.state === 'ended';
          if (message.state === 'ended' && isSettled) this.#orders.addForget(host, message.id);
        });
      case 'kubeletListing':
        return this.kubeletListings.note(host, message);
      case 'killed':
        return this.#engine.report(`killed ${host} ${message.id}`, podKilled(host, message.id));
      case 'termTaken':
        return this.#engine.report(`term ${host}`, termTaken(host, message.term, message.unreachable));
      case 'termReleased':
        return this.#engine.report(`released ${host} ${message.term}`, termReleased(host, message.term));
      case 'leaseLapsed':
        return this.#engine.report(`lapsed ${host}`, leaseLapsed(host));
      case 'preparing':
        return this.#engine.report(`preparing ${host} ${message.id}`, podDelayed(host, message.id, message.trouble));
      case 'podNews':
        return this.#engine.report(`news ${host} ${message.id}`, podNewsHeard(host, message));
      case 'execData':
      case 'execCredit':
      case 'execEnd':
        return connection.execs.receive(message);
      case 'log':
      case 'readings':
      case 'briefAnswer':
      case 'podTrace':
        return connection.questions.answer(message);
    }
  }

  #greet(connection: Connection, hello: AgentMessageOf<'hello'>): void {
    const { host: facts, home, chips, conditions, pods } = hello;
    const { host, link } = connection;
    connection.keepsLease = facts.peerPort !== undefined;
    connection.watchId = hello.watchId;
    // Not kept for after the commit: a database that takes no writes must not run the leases out.
    const spreadMs = Math.min(this.#engine.fleet.hosts.size * SPREAD_MS_PER_HOST, LONGEST_SPREAD_MS);
    link.send({ spreadMs, ...this.#welcome, ...(facts.kubernetesNode !== undefined && { wantsKubeletListing: true }) });
    // It may be from before a reboot, or from another version of the agent.
    this.kubeletListings.forget(host);
    connection.takesBriefs = facts.kubernetesNode !== undefined && (facts.agentLevel ?? 1) >= BRIEFED_LEVEL;
    this.briefs.greeted(host);
    if (hello.mark) this.#marks.check(host, hello.mark);
    this.#engine.report(`hello ${host}`, hostGreeted(host, facts, chips));
    this.#homes.set(host, home);
    this.#engine.report(
      `home ${host}`,
      homeFound(
        host,
        home,
        pods.map(({ id }) => id),
      ),
    );
    if (conditions) this.#engine.report(`conditions ${host}`, conditionsReported(host, conditions));
    const inventory = (): Fact => {
      // Noted on every try at the commit: until one succeeds, the agent has a lease but no order to stop anything.
      this.#engine.contact.noteConnection(host, this.#clock.now());
      return podsListed(host, pods);
    };
    this.#engine.report(`inventory ${host}`, inventory, () => {
      connection.synced = true;
      if (hello.mark !== undefined && this.#connections.get(host) === connection)
        this.#marks.listen(host, (message) => link.send(message));
      this.#greeted.add(host);
      this.#orders.addEverything(host);
    });
    if (hello.nodePods) this.#engine.report(`node pods ${host}`, nodePodsListed(host, hello.nodePods));
    if (hello.otherPods?.length) this.#engine.report(`other pods ${host}`, otherPodsListed(host, hello.otherPods));
  }

  #sendReleases(host: string): void {
    const releaseIds = this.#engine.fleet.hosts.get(host)?.releasedConditions;
    const connection = this.#connections.get(host);
    if (releaseIds && connection?.synced)
      connection.link.send({ v, type: 'releaseConditions', releaseIds: [...releaseIds] });
  }

  #noteChips({ host, askedAt }: Connection, report: ChipsReport): void {
    this.#engine.report(`chips ${host}`, chipsReported(host, report));
    if (report.askedAt === null || report.askedAt > askedAt) return;
    this.#engine.contact.noteReading(host, report.askedAt);
    this.#engine.reconsider(host);
  }

  #dropRemoved(changes: readonly Change[]): void {
    for (const change of changes) {
      if (change.table !== 'hosts' || change.before?.uid === change.after?.uid) continue;
      this.#latestGreeted.delete(change.id);
      this.#homes.delete(change.id);
      this.kubeletListings.forget(change.id);
      const connection = this.#connections.get(change.id);
      this.#sendLeaseOrders(connection);
      if (connection) this.#drop(connection, 'this host was removed');
    }
  }

  #replace(connection: Connection, number: number): void {
    this.#latestGreeted.set(connection.host, number);
    const older = this.#connections.get(connection.host);
    if (older) this.#drop(older, 'another connection now speaks for this host');
    this.#connections.set(connection.host, connection);
  }

  #drop({ host, link, questions, execs }: Connection, reason?: string): void {
    this.#connections.delete(host);
    this.#marks.forget(host);
    questions.failAll();
    execs.failAll();
    if (reason !== undefined) link.close(reason);
  }
}

function hostReleasedBy(change: Change): string[] {
  if (change.table !== 'hosts') return [];
  const { before, after } = change;
  return after?.releasedConditions?.some((id) => !before?.releasedConditions?.includes(id)) ? [change.id] : [];
}

function acknowledge(connection: Connection): void {
  if (connection.unansweredAt !== null) connection.link.send({ v, type: 'ack', sentAt: connection.unansweredAt });
  connection.unansweredAt = null;
}
