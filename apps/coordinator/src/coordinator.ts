import { existsSync, mkdirSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import type { Server } from 'node:tls';
import { startControlPlane } from '@muster/api';
import type { Engine } from '@muster/engine';
import { type EventRecord, resolveSettings, type Settings } from '@muster/fleet';
import {
  AGENT_PATH,
  EXEC_PATH,
  kindSchema,
  type Logger,
  messageOf,
  MusterError,
  type ProviderSettings,
  providerSettingsSchema,
  systemClock,
  WATCH_PATH,
} from '@muster/model';
import { createLog } from '@muster/service/log';
import { FolderStore, lockFolder } from '@muster/store';
import { Credentials } from './access/credentials.ts';
import { addAccessRoutes } from './access/routes.ts';
import type { TokenFile } from './access/token-file.ts';
import { agentGateway } from './agent-gateway.ts';
import { addBackupRoutes } from './backup/routes.ts';
import { addDashboardRoutes } from './dashboard/routes.ts';
import { watchDatabase } from './database-watch.ts';
import { dateClock } from './date-clock.ts';
import { addExecRoutes } from './exec/routes.ts';
import { execRunner } from './exec/run.ts';
import { execSocket } from './exec/socket.ts';
import { Strangers } from './floods/strangers.ts';
import { Unread } from './floods/unread.ts';
import { createHttpServer } from './http-server.ts';
import { acquireLease, type KubernetesFlags, startKubernetes } from './kubernetes.ts';
import { addOperatorRoutes } from './operator-routes.ts';
import { addOverviewRoutes } from './overview/routes.ts';
import { UsageLedger } from './overview/usage.ts';
import { AgentBinaries } from './providers/agent-binaries.ts';
import { type Invitation, provisioningOf, requireProviders } from './providers/provisioning.ts';
import { ClaimWaits } from './resources/claim-waits.ts';
import { addResourceRoutes } from './resources/routes.ts';
import { enforceRetention, type Retention } from './retention.ts';
import { SECRETS_KEY_FILE, SecretsKey } from './secrets/key.ts';
import { addSecretRoutes } from './secrets/routes.ts';
import { keepRenewed, rootFingerprintOf, rootOf } from './tls/certificates.ts';
import { advertisedUrlOf, chooseCertificates, type NetworkOptions, urlOf } from './tls/choose.ts';
import type { UploadQuotas } from './uploads/room.ts';
import { addUploadRoutes } from './uploads/routes.ts';
import { Uploads } from './uploads/uploads.ts';
import { watchStream } from './watch/stream.ts';
import { serveWebSockets } from './web-sockets.ts';
import { sendWebhooks, type WebhookFlags } from './webhooks.ts';
import { addWorkRoutes } from './work/routes.ts';

/** A returning fleet overflows Node's 511, and each dropped connection waits a second. Linux cuts it to `somaxconn`. */
const LISTEN_BACKLOG = 65_535;

export interface CoordinatorOptions extends NetworkOptions, KubernetesFlags, Retention, UploadQuotas, WebhookFlags {
  dataDir: string;
  settings?: Partial<Settings>;
  providers?: ProviderSettings | undefined;
  agentBinaries?: string | undefined;
  logLevel?: 'info' | 'warn' | 'silent';
  /** Ends the wait for a lease. */
  signal?: AbortSignal;
  /** Told each time that a browser signs in. */
  onSignIn?: () => void;
}

export interface Coordinator {
  readonly url: string;
  /** Where other machines reach it. */
  readonly advertisedUrl: string;
  /** All that it serves, such as `GET /healthz` and `SOCKET /api/v1/watch`. */
  readonly routes: readonly string[];
  readonly adminTokenFile: string;
  readonly joinTokenFile: string;
  /** Rejects if it loses its lease. It has then stopped acting, and must be closed. */
  readonly keepingLease: Promise<void> | undefined;
  /** Pods go on running. */
  close(): Promise<void>;
}

export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const { listen, logLevel = 'info' } = options;
  const settings = resolveSettings(options.settings);

  const cleanUps: (() => void | Promise<void>)[] = [];
  const close = async (): Promise<void> => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  };
  try {
    const log = createLog(logLevel);
    if (options.lease !== undefined && settings.observeOnly) {
      throw new MusterError('invalid', '--observe-only writes nothing to Kubernetes, so it cannot hold a --lease');
    }
    // Before the data folder is opened, as it may be on a volume that the last holder still has.
    const lease = await acquireLease(options, { log, signal: options.signal });
    const keepingLease = lease?.keep();
    keepingLease?.catch(() => {});
    cleanUps.push(() => lease?.release());
    const dataDir = resolve(options.dataDir);
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    cleanUps.push(lockFolder(dataDir));
    const store = new FolderStore(dataDir, { wasUsed: existsSync(join(dataDir, SECRETS_KEY_FILE)) });
    cleanUps.push(() => store.close());

    const clock = systemClock;
    const source = chooseCertificates(options, dataDir, log);
    const served = await source?.(clock.now());
    const binaries = new AgentBinaries(options.agentBinaries);
    let invite: (invitation: Invitation) => void = () => {};
    const invitation = new Promise<Invitation>((resolveInvitation) => (invite = resolveInvitation));
    const providerSettings = options.providers ?? providerSettingsSchema.parse({});
    const engineOf = (): Engine => plane.engine;
    const provisioning = provisioningOf(providerSettings, { clock, binaries, invitation, engineOf });
    for (const provider of Object.values(provisioning.providers)) cleanUps.push(() => provider.shutdown());
    const secretsKey = new SecretsKey(dataDir);
    const tokenFiles: TokenFile[] = [];
    const plane = startControlPlane({
      openSecret: secretsKey.open,
      markKey: secretsKey.derive('marks'),
      tokenFiles: () => tokenFiles.map(({ record }) => record),
      provisioning,
      lease,
      store,
      settings,
      log,
      clock,
      random: Math.random,
    });
    plane.engine.onCommit(({ events }) => events.forEach((event) => logEvent(event, log)));
    cleanUps.push(() => plane.stop());
    if (!settings.observeOnly) requireProviders(plane.engine, provisioning);

    const kubernetes = await startKubernetes(options, { plane, clock, log });
    cleanUps.push(() => kubernetes?.stop());

    const { engine } = plane;
    cleanUps.push(watchDatabase(store, engine, clock));
    const dates = dateClock(engine, clock);
    const uploads = new Uploads(dataDir, dates, options);
    cleanUps.push(enforceRetention(options, { engine, store, uploads, clock, log }));
    cleanUps.push(sendWebhooks(options, { engine, store, log }));
    const usage = new UsageLedger({ engine, store, clock, log });
    cleanUps.push(() => usage.stop());
    const [strangers, unread] = [new Strangers(), new Unread()];
    const credentials = new Credentials(engine, {
      dataDir,
      clock: dates,
      caFingerprint: served && rootFingerprintOf(served),
      onAdmit: ({ socket }) => strangers.recognize(socket),
    });
    tokenFiles.push(credentials.files.admin, credentials.files.join);
    const routes: string[] = [];
    const onRoute = (route: string): void => void routes.push(route);
    const app = await createHttpServer({ engine, credentials, unread, log, tls: served, onRoute });
    cleanUps.push(() => app.close());
    strangers.watch(app.server);
    if (source && served)
      cleanUps.push(
        keepRenewed({
          source,
          served,
          server: app.server as unknown as Server,
          clock: { ...clock, now: Date.now },
          log,
        }),
      );
    addAccessRoutes(app, credentials, store, options.onSignIn);
    addOperatorRoutes(app, plane, { binaries, invitation });
    addBackupRoutes(app, { engine, store, credentials, dataDir });
    const waits = new ClaimWaits(engine, credentials);
    for (const kind of kindSchema.options) addResourceRoutes(app, kind, { engine, waits, uploads, store });
    addUploadRoutes(app, engine, uploads);
    addSecretRoutes(app, engine, secretsKey);
    addDashboardRoutes(app);
    addOverviewRoutes(app, plane, store, usage);
    addWorkRoutes(app, plane, { uploads, store }, kubernetes);
    const runExec = execRunner(plane, kubernetes);
    addExecRoutes(app, credentials, runExec);
    const sockets = {
      [AGENT_PATH]: agentGateway(plane, log),
      [EXEC_PATH]: execSocket(engine, credentials, runExec),
      [WATCH_PATH]: watchStream(engine, unread),
    };
    routes.push(...Object.keys(sockets).map((path) => `SOCKET ${path}`));
    cleanUps.push(serveWebSockets(app.server, credentials, sockets));
    await app.listen({ ...listen, backlog: LISTEN_BACKLOG });

    const { port } = app.server.address() as AddressInfo;
    invite({
      coordinatorUrl: advertisedUrlOf(options, port),
      caCertificate: served && rootOf(served)?.toString(),
      joinTokenOf: (sliceId) => credentials.joinTokenOf(sliceId),
    });
    return {
      url: urlOf(options, port),
      advertisedUrl: advertisedUrlOf(options, port),
      routes,
      adminTokenFile: credentials.files.admin.path,
      joinTokenFile: credentials.files.join.path,
      keepingLease,
      close,
    };
  } catch (cause) {
    await close();
    throw cause instanceof MusterError
      ? cause
      : new MusterError('unavailable', `cannot start: ${messageOf(cause)}`, { cause });
  }
}

function logEvent({ kind, namespace, name, type, warning, message, actor }: EventRecord, log: Logger): void {
  const subject = namespace ? `${namespace}/${name}` : name;
  log[warning ? 'warn' : 'info']({ [kind.toLowerCase()]: subject, type, actor }, message);
}
