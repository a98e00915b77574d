import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import type { Inventory } from '@muster/autoscaler';
import type { SliceOrigin } from '@muster/fleet';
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

/** TPU nodes, queued resources and VMs on Google Cloud. New ones go to the settings' project, and each is followed where it was made. */
export class GcpProvider implements Provider {
  readonly origin: SliceOrigin;
  readonly #options: GcpOptions;
  readonly #shutdown = new AbortController();
  readonly #rest: Rest;
  /** As the account that logs in. */
  readonly #sshRest: Rest;
  readonly #osLogin: OsLogin;

  constructor(options: GcpOptions) {
    const { settings, labelPrefix, clock, random, tokenSource = tokenSourceOf(settings) } = options;
    const { signal } = this.#shutdown;
    setMaxListeners(0, signal);
    const environment = { clock, random, signal, fetch: options.fetch ?? fetch };
    const clientAs = clientsOf(environment, settings.endpoints.iamCredentials, tokenSource);
    this.#options = options;
    this.origin = { project: settings.project, labelPrefix };
    this.#rest = clientAs(settings.impersonateServiceAccount);
    this.#sshRest = clientAs(settings.ssh.impersonateServiceAccount);
    this.#osLogin = new OsLogin(settings, this.#sshRest, clock);
  }

  async createSlice(config: SliceConfig, worker?: WorkerConfig): Promise<SliceHandle> {
    const { id, zone, scaleGroup, origin = this.origin } = config;
    const { settings, labelNames } = this.#projectOf(origin);
    const problems = [...zoneProblems(zone), ...gcpTemplateProblems(config)];
    if (problems.length > 0) throw problemError('invalid', problems);

    const metadata = {
      ...sshMetadata(settings),
      ...(worker && { 'startup-script': scriptOf(config, worker, settings) }),
    };
    const ref = { id, zone, kind: sliceKindOf(config), scaleGroup, origin, createdAt: this.#options.clock.now() };
    const order = { ...config, labels: sliceLabels(labelNames, config), metadata };
    return this.slice({ ...ref, operation: await this.#create(ref, order) });
  }

  slice(ref: SliceRef): SliceHandle {
    const api = this.#apiOf(ref);
    let outcome: CreateOutcome | undefined;
    return {
      ...ref,
      async describe() {
        if (ref.operation !== null && outcome?.running !== false)
          outcome = (await api.outcome(ref.operation, ref.zone)) ?? { running: false, refusal: null };
        return withOutcome(await api.read(ref), outcome);
      },
      terminate: () => api.delete(ref),
      ...(api instanceof Instances && { startupResult: api.followStartup(ref) }),
    };
  }

  /** A TPU's operation names its project. A VM's does not, but only the right project has it. */
  async findOrigin(ref: SliceRef): Promise<SliceOrigin | undefined> {
    const { id, zone, operation } = ref;
    const named = /^projects\/([^/]+)\//.exec(operation ?? '')?.[1];
    const origin = { ...this.origin, ...(named !== undefined && { project: named }) };
    const api = this.#apiOf({ ...ref, origin });
    const labels = (await api.labels(ref)) ?? {};
    if (labels[cloudLabelsOf(origin.labelPrefix).managed] === 'true') return origin;
    const labelPrefix = Object.keys(labels)
      .map((name) => name.replace(/-managed$/, ''))
      .find((prefix) => labels[cloudLabelsOf(prefix).sliceId] === id);
    if (labelPrefix !== undefined) return { ...origin, labelPrefix };
    return named !== undefined || (operation !== null && (await api.outcome(operation, zone))) ? origin : undefined;
  }

  async inventory(knownZones: readonly string[] = []): Promise<Inventory> {
    const listings = [this.#tpusEverywhere(knownZones), new Instances(this.#projectOf()).list()];
    const { slices, gaps } = merged(await Promise.all(listings.map((listing) => orGap(null, listing))));
    return { slices: slices.map((slice) => ({ ...slice, origin: this.origin })), gaps };
  }

  /** How to run a command on a worker, or to open its shell. */
  remote(worker: RemoteWorker, command?: string): Promise<Remote> {
    const { settings } = this.#projectOf(worker.origin);
    return remoteOf({ settings, osLogin: this.#osLogin }, worker, command);
  }

  /** The coordinator's own address is of no use from outside, so its VM is found by its label. */
  async tunnel(localPort?: number): Promise<Tunnel> {
    const { settings, clock } = this.#options;
    const { ssh, coordinator, project } = settings;
    if (ssh.keyFile !== undefined && !existsSync(ssh.keyFile))
      throw new MusterError('invalid', `gcp.ssh.keyFile names ${ssh.keyFile}, which does not exist`);
    const label = this.#projectOf().labelNames.coordinator;
    const instances = new Instances({ ...this.#projectOf(), rest: this.#sshRest });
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
    const tpus = new Tpus(this.#projectOf());
    try {
      return await tpus.list('-');
    } catch (error) {
      if (error instanceof Unavailable || error instanceof ApiDisabled || knownZones.length === 0) throw error;
      return merged(await Promise.all(knownZones.map((zone) => orGap(zone, tpus.list(zone)))));
    }
  }

  /** Returns the operation's name, or null when an earlier try had already made the resource. */
  async #create(place: Place, order: SliceOrder): Promise<string | null> {
    const api = this.#apiOf(place);
    try {
      return (await this.#rest.call('POST', api.createCall(order))).name;
    } catch (cause) {
      if (!(cause instanceof AlreadyExists)) throw cause;
      if (await api.read(place)) return null;
      throw new InfraError(`the name is taken by something that this cluster did not make: ${cause.message}`, {
        cause,
      });
    }
  }

  #apiOf({ kind, origin }: Place): SliceApi {
    const project = this.#projectOf(origin);
    return kind === 'vm' ? new Instances(project) : new Tpus(project);
  }

  #projectOf({ project, labelPrefix } = this.origin): Project {
    const settings = { ...this.#options.settings, project };
    return { settings, rest: this.#rest, labelNames: cloudLabelsOf(labelPrefix) };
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
