import { availableParallelism, hostname, totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  hostNameSchema,
  type Labels,
  MIB,
  MusterError,
  parseCoordinatorUrl,
  systemClock,
  VERSION,
} from '@muster/model';
import { realMachine } from '@muster/probes';
import { notifyReady } from '@muster/service';
import { createLog } from '@muster/service/log';
import { keepingMarks, startSupervisor, type Supervisor } from '@muster/supervisor';
import type { TlsOptions } from '@muster/service/trust';
import { whyDriverIsOffLimits } from './ascend/driver-rule.ts';
import { watchEngine } from './container/options.ts';
import { coordinatorTrust } from './coordinator-trust.ts';
import { keepDataDir, openDataDir } from './data-dir.ts';
import { FollowedPods } from './followed/followed-pods.ts';
import { kubeletFolders } from './followed/pod-folders.ts';
import { Metadata } from './gcp/metadata.ts';
import { googleLogins } from './gcp/registry-logins.ts';
import { GcpNotices, identifyWorker } from './gcp/worker.ts';
import { Home } from './home.ts';
import { HostCredential, joinedName } from './host-credential.ts';
import { hostHealth } from './host-probe.ts';
import { NodeKubelet } from './kubelet/kubelet.ts';
import { nodeTraces } from './kubernetes-pods.ts';
import { isNodeFrozen } from './lease/node-watchdog.ts';
import { type LeaseFlags, openLeases } from './lease/open-leases.ts';
import { markFile } from './mark-file.ts';
import { networkReader } from './network.ts';
import type { HealthFlags, PodFlags } from './options.ts';
import { POD_USER } from './process/accounts.ts';
import { findHierarchies } from './process/cgroup-mounts.ts';
import { PodCgroups } from './process/pod-cgroups.ts';
import { isRoot, PodUsers } from './process/pod-user.ts';
import { ProcessRunner } from './process/process-runner.ts';
import { readBootId } from './process/process-table.ts';
import { checkTools, findTools } from './process/tools.ts';
import { refuseCopy } from './refused-copy.ts';
import { isHostShuttingDown, SHUTDOWN_GRACE_MS } from './shutdown.ts';
import { Archives } from './uploads/archives.ts';
import { archiveFetcher } from './uploads/fetch.ts';
import { PodUploads } from './uploads/pod-uploads.ts';
import { webSocketTransport } from './websocket-transport.ts';

/** Named after the flags. Durations are in ms, `cpu` in thousandths, `memory` in MiB and `logLimit` in bytes. */
export interface RunFlags extends HealthFlags, PodFlags, LeaseFlags {
  coordinator: string;
  joinTokenFile?: string;
  caFile?: string;
  dataDir: string;
  name?: string;
  probeInterval: number;
  label?: Labels;
  address?: string;
  cpu?: number;
  memory?: number;
  logLimit: number;
  allowPlainHttp?: boolean;
  gcpSlice?: string;
  gcpMetadataUrl: string;
}

const USUAL_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Starts the agent, which then runs until it is signalled. */
export async function runCommand(flags: RunFlags): Promise<void> {
  const coordinator = parseCoordinatorUrl(flags.coordinator, { allowPlainHttp: flags.allowPlainHttp ?? false });
  const metadata = new Metadata(flags.gcpMetadataUrl, createLog('info'));
  const worker = flags.gcpSlice === undefined ? undefined : await identifyWorker(metadata, flags.gcpSlice);
  const notices = worker && new GcpNotices();
  // Pods and the vendors' tools need one, and a start script may have given none.
  process.env.PATH ||= USUAL_PATH;
  const tools = findTools(process.env.PATH);
  checkTools(tools);
  const onKubernetes = flags.kubernetesNode !== undefined;
  const traces = onKubernetes ? nodeTraces(flags.hostRoot) : undefined;
  const users = new PodUsers(tools, flags.podUser, whyDriverIsOffLimits({ onKubernetes, changesUser: true }));
  const dataDir = await openDataDir(flags.dataDir);
  const givenName = worker?.name ?? flags.name;
  const name = givenName ?? joinedName(dataDir) ?? defaultName();
  const credential = new HostCredential(dataDir, name);
  const logger = createLog('info', { host: name });

  logger.info({ version: VERSION, coordinator: coordinator.origin, dataDir, simulate: flags.simulate }, 'starting');
  const machineName = givenName === undefined && hostname() !== name ? hostname() : undefined;
  if (machineName !== undefined) logger.warn({ machineName }, 'the hostname has changed; the host keeps its name');
  const trust = (signal: AbortSignal): Promise<TlsOptions> =>
    coordinatorTrust({ ...flags, coordinator, dataDir }, signal);
  const transport = webSocketTransport({ coordinator, credential, joinTokenFile: flags.joinTokenFile, logger, trust });
  const home = new Home(dataDir, credential, logger);
  if (home.facts.copyOf !== undefined) await refuseCopy(transport, home.facts);
  keepDataDir(home, credential, logger);
  const { probe, checks } = hostHealth(flags, dataDir, logger, () => supervisor);
  const cgroups = new PodCgroups(flags.podCgroup === undefined ? [] : findHierarchies(flags.podCgroup), logger);
  if (flags.podCgroup !== undefined && cgroups.unenforced.length > 0) {
    logger.warn({ cgroup: flags.podCgroup }, `not delegated, so not enforced: ${cgroups.unenforced.join(' and ')}`);
  }
  const engine = await watchEngine(flags, dataDir, logger, worker && googleLogins(metadata));
  const archives = new Archives({ dataDir, logger, fetch: archiveFetcher({ coordinator, credential, trust }) });
  const follower =
    traces &&
    new FollowedPods({
      dataDir,
      clock: systemClock,
      logger,
      archives,
      folders: kubeletFolders(flags.hostRoot),
      logLimitBytes: flags.logLimit,
      isGone: (uid) => !traces.hasProcess(uid),
      isFrozen: () => isNodeFrozen(dataDir),
    });
  const runner = new ProcessRunner({
    dataDir,
    logger,
    tools,
    users,
    hostRoot: flags.hostRoot,
    // A trial on someone's own machine leaves its accounts alone.
    addsAccounts: flags.simulate === undefined || flags.podUser === POD_USER,
    cgroups,
    uploads: new PodUploads({ archives, tools, logger, alsoInUse: () => follower?.uploads ?? [] }),
    engine,
    agentEnv: process.env,
    logLimitBytes: flags.logLimit,
    host: `${coordinator.origin} ${name}`,
    onReclaimed: () => supervisor.checkNow(),
  });
  const network = await networkReader(flags.address ?? worker?.address);
  const { leaseChecks, ...leasing } = await openLeases(flags, { dataDir, secret: credential.secret, tools, logger });
  const supervisor: Supervisor = startSupervisor({
    clock: systemClock,
    random: Math.random,
    logger,
    transport: keepingMarks(transport, markFile(dataDir)),
    runner,
    probe,
    checks: { ...checks, list: () => [...checks.list(), ...leaseChecks, engine, ...(notices ? [notices] : [])] },
    nodeTraces: traces,
    kubelet: onKubernetes ? new NodeKubelet(flags.hostRoot, realMachine(flags.hostRoot)) : undefined,
    follower,
    ...leasing,
    probeIntervalMs: flags.probeInterval,
    probeTimeoutMs: flags.probeTimeout,
    network,
    home: home.facts,
    host: {
      machineName,
      agentVersion: VERSION,
      bootId: readBootId(),
      kubernetesNode: flags.kubernetesNode,
      tpuEnv: worker?.tpuEnv,
      containers: engine.support,
      defaultsToRoot: isRoot(users.resolve(undefined)),
      labels: flags.label ?? {},
      milliCpu: flags.cpu ?? availableParallelism() * 1000,
      memoryMiB: flags.memory ?? Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / MIB),
    },
  });
  engine.onChange = () => {
    supervisor.setContainers(engine.support);
    supervisor.checkNow();
  };
  void notices?.follow(metadata, { logger, onChange: () => supervisor.checkNow() });
  notifyReady();

  async function stop(signal: string): Promise<void> {
    const withPods = isHostShuttingDown();
    logger.info(
      { signal },
      withPods ? 'the host is shutting down; stopping the pods first' : 'stopping; pods keep running',
    );
    // Without an agent they would be frozen in the middle of saving.
    if (withPods) await Promise.race([runner.endWithHost(), sleep(SHUTDOWN_GRACE_MS)]);
    supervisor.stop();
    runner.close();
    // A probe that is stuck in a driver would keep the process for ever.
    process.exit(0);
  }
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => void stop(signal));
}

function defaultName(): string {
  const name = hostname();
  if (hostNameSchema.safeParse(name).success) return name;
  throw new MusterError('invalid', `the machine's name, "${name}", cannot name a host; pass --name`);
}
