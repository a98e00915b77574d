import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import type { Inventory } from '@muster/autoscaler';
import {
  type Clock,
  cloudLabelsOf,
  type GcpSettings,
  gcpTemplateProblems,
  InfraError,
  MusterError,
  NotFound,
  type Problem,
  problemError,
  type Random,
  regionOf,
  sliceKindOf,
  Unavailable,
  zoneSchema,
} from '@muster/model';
import { forwardPort, freePort, type Tunnel } from '../port-forward.ts';
import {
  type Provider,
  type SliceConfig,
  type SliceHandle,
  sliceLabels,
  type SliceRef,
  type WorkerConfig,
} from '../slices/provider.ts';
import { startupScript } from '../startup-script.ts';
import { clientsOf, tokenSourceOf } from './credentials.ts';
import { AlreadyExists, ApiDisabled } from './errors.ts';
import { mirroredImage } from './image-mirror.ts';
import { Instances } from './instances.ts';
import { OsLogin } from './os-login.ts';
import {
  type CreateOutcome,
  merged,
  orGap,
  type Place,
  type Project,
  type SliceApi,
  type SliceOrder,
  withOutcome,
} from './project.ts';
import { gcloudSsh, type Remote, remoteOf, type RemoteWorker, sshMetadata } from './remote.ts';
import type { Rest, TokenSource } from './rest.ts';
import { Tpus } from './tpus.ts';
import { leafOf } from './wire.ts';

export interface GcpOptions {
  readonly settings: GcpSettings;
  readonly labelPrefix: string;
  readonly clock: Clock;
  readonly random: Random;
  /** By default, the one that the settings name. */
  readonly tokenSource?: TokenSource;
  readonly fetch?: typeof fetch;
}

const LONGEST_METADATA_BYTES = 262_144;

/** TPU nodes, queued resources and VMs in one Google Cloud project. */
export class GcpProvider implements Provider {
  readonly #options: GcpOptions;
  readonly #shutdown = new AbortController();
  readonly #project: Project;
  readonly #tpus: Tpus;
  readonly #instances: Instances;
  /** As the account that logs in. */
  readonly #sshRest: Rest;
  readonly #osLogin: OsLogin;

  constructor(options: GcpOptions) {
    const { settings, labelPrefix, clock, random, tokenSource = tokenSourceOf(settings) } = options;
    const { signal } = this.#shutdown;
    setMaxListeners(0, signal);
    const environment = { clock, random, signal, fetch: options.fetch ?? fetch };
    const clientAs = clientsOf(environment, settings.endpoints.iamCredentials, tokenSource);
    const rest = clientAs(settings.impersonateServiceAccount);
    this.#options = options;
    this.#project = { settings, rest, labelNames: cloudLabelsOf(labelPrefix) };
    this.#tpus = new Tpus(this.#project);
    this.#instances = new Instances(this.#project);
    this.#sshRest = clientAs(settings.ssh.impersonateServiceAccount);
    this.#osLogin = new OsLogin(settings, this.#sshRest, clock);
  }

  async createSlice(config: SliceConfig, worker?: WorkerConfig): Promise<SliceHandle> {
    const { settings, clock } = this.#options;
    const { id, zone, scaleGroup } = config;
    const problems = [...zoneProblems(zone), ...gcpTemplateProblems(config)];
    if (problems.length > 0) throw problemError('invalid', problems);

    const metadata = {
      ...sshMetadata(settings),
      ...(worker && { 'startup-script': scriptOf(config, worker, settings) }),
    };
    const ref = { id, zone, kind: sliceKindOf(config), scaleGroup, createdAt: clock.now() };
    const order = { ...config, labels: sliceLabels(this.#project.labelNames, config), metadata };
    return this.slice({ ...ref, operation: await this.#create(ref, order) });
  }

  slice(ref: SliceRef): SliceHandle {
    const api = this.#apiOf(ref);
    let outcome: CreateOutcome | undefined;
    return {
      ...ref,
      async describe() {
        if (ref.operation !== null && outcome?.running !== false) outcome = await api.outcome(ref.operation, ref.zone);
        return withOutcome(await api.read(ref), outcome);
      },
      terminate: () => api.delete(ref),
      ...(ref.kind === 'vm' && { startupResult: this.#instances.followStartup(ref) }),
    };
  }

  async inventory(knownZones: readonly string[] = []): Promise<Inventory> {
    const listings = [this.#tpusEverywhere(knownZones), this.#instances.list()];
    return merged(await Promise.all(listings.map((listing) => orGap(null, listing))));
  }

  /** How to run a command on a worker, or to open its shell. */
  remote(worker: RemoteWorker, command?: string): Promise<Remote> {
    return remoteOf({ settings: this.#options.settings, osLogin: this.#osLogin }, worker, command);
  }

  /** The coordinator's own address is of no use from outside, so its VM is found by its label. */
  async tunnel(localPort?: number): Promise<Tunnel> {
    const { settings, clock } = this.#options;
    const { ssh, coordinator, project } = settings;
    if (ssh.keyFile !== undefined && !existsSync(ssh.keyFile))
      throw new MusterError('invalid', `gcp.ssh.keyFile names ${ssh.keyFile}, which does not exist`);
    const label = this.#project.labelNames.coordinator;
    const instances = new Instances({ ...this.#project, rest: this.#sshRest });
    const [vm, another] = (await instances.labelled(label)).instances.filter(({ status }) => status === 'RUNNING');
    if (!vm) throw new NotFound(`no running VM in ${project} has the label ${label}=true`);
    if (another) throw new MusterError('invalid', `both ${vm.name} and ${another.name} have the label ${label}=true`);

    const port = await freePort(localPort);
    const forward = ['-N', '-L', `127.0.0.1:${port}:localhost:${coordinator.port}`];
    const options = ['-oExitOnForwardFailure=yes', '-oServerAliveInterval=30'];
    const login = gcloudSsh(settings, { id: vm.name, zone: leafOf(vm.zone), kind: 'vm' });
    const words = [...login, '--', ...forward, ...options];
    const scheme = coordinator.tls ? 'https' : 'http';
    return forwardPort(words, { port, scheme, clock, signal: this.#shutdown.signal });
  }

  shutdown(): Promise<void> {
    this.#shutdown.abort();
    return Promise.resolve();
  }

  /** Google does not document that the zone `-` stands for all. */
  async #tpusEverywhere(knownZones: readonly string[]): Promise<Inventory> {
    try {
      return await this.#tpus.list('-');
    } catch (error) {
      if (error instanceof Unavailable || error instanceof ApiDisabled || knownZones.length === 0) throw error;
      return merged(await Promise.all(knownZones.map((zone) => orGap(zone, this.#tpus.list(zone)))));
    }
  }

  /** Returns the operation's name, or null when an earlier try had already made the resource. */
  async #create(place: Place, order: SliceOrder): Promise<string | null> {
    const api = this.#apiOf(place);
    try {
      return (await this.#project.rest.call('POST', api.createCall(order))).name;
    } catch (cause) {
      if (!(cause instanceof AlreadyExists)) throw cause;
      if (await api.read(place)) return null;
      throw new InfraError(`the name is taken by something that this cluster did not make: ${cause.message}`, {
        cause,
      });
    }
  }

  #apiOf({ kind }: Place): SliceApi {
    return kind === 'vm' ? this.#instances : this.#tpus;
  }
}

/** The zone goes into URLs. */
function zoneProblems(zone: string): Problem[] {
  if (zoneSchema.safeParse(zone).success) return [];
  return [{ path: ['gcp', 'zone'], message: zone ? 'must be a zone, such as us-central2-b' : 'is required' }];
}

function scriptOf({ id, zone }: SliceConfig, worker: WorkerConfig, settings: GcpSettings): string {
  const image = worker.image && mirroredImage(worker.image, zone, settings);
  const script = startupScript(
    { ...worker, image },
    { sliceId: id, region: regionOf(zone), metadataUrl: settings.endpoints.metadata },
  );
  if (Buffer.byteLength(script) <= LONGEST_METADATA_BYTES) return script;
  const message = `is larger than the limit of ${LONGEST_METADATA_BYTES} bytes`;
  throw problemError('invalid', [{ path: ['startupScript'], message }]);
}
