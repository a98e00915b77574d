import type { Inventory, ListedSlice } from '@muster/autoscaler';
import { type Labels, regionOf, type SliceStatus, sliceStatus, sliceTemplateSchema, workerId } from '@muster/model';
import type { SliceHandle } from '../slices/provider.ts';
import { StartupLog } from '../startup-log.ts';
import { CLOUD_PLATFORM_SCOPE } from './credentials.ts';
import { computeRefusal } from './errors.ts';
import {
  type CreateOutcome,
  ifManaged,
  type Place,
  type Project,
  type SliceApi,
  type SliceOrder,
  stateIn,
  type StateTable,
} from './project.ts';
import type { Call } from './rest.ts';
import {
  aggregatedPageSchema,
  computeOperationSchema,
  type Instance,
  instanceSchema,
  leafOf,
  serialOutputSchema,
} from './wire.ts';

const STATES: StateTable = {
  CREATING: ['PENDING', 'PROVISIONING', 'STAGING'],
  READY: ['RUNNING'],
  REPAIRING: ['REPAIRING'],
  FAILED: ['STOPPED', 'TERMINATED', 'SUSPENDING', 'SUSPENDED'],
  DELETING: ['PENDING_STOP', 'STOPPING', 'DEPROVISIONING'],
};

/** Buckets, images, logs and metrics. Any pod can act as the account, and the default one may be the project's editor. */
const DEFAULT_SCOPES = ['devstorage.read_write', 'logging.write', 'monitoring.write'].map(
  (scope) => `https://www.googleapis.com/auth/${scope}`,
);

/** Compute Engine VMs, as slices of one worker. */
export class Instances implements SliceApi {
  readonly #project: Project;
  readonly #url: string;

  constructor(project: Project) {
    this.#project = project;
    this.#url = `${project.settings.endpoints.compute}/compute/v1/projects/${project.settings.project}`;
  }

  createCall(order: SliceOrder): Call<{ name: string }> {
    const url = `${this.#url}/zones/${order.zone}/instances`;
    return { url, query: { requestId: order.requestId }, body: instanceBody(order), reply: computeOperationSchema };
  }

  async outcome(operation: string, zone: string): Promise<CreateOutcome | undefined> {
    const url = `${this.#url}/zones/${zone}/operations/${operation}`;
    const found = await this.#project.rest.ifPresent('GET', { url, reply: computeOperationSchema });
    return found && { running: found.status !== 'DONE', refusal: computeRefusal(found) };
  }

  async labels(place: Place): Promise<Labels | undefined> {
    return (await this.#instance(place))?.labels;
  }

  async read(place: Place): Promise<SliceStatus | undefined> {
    const instance = ifManaged(this.#project, await this.#instance(place));
    return instance && statusOf(instance);
  }

  async delete(place: Place): Promise<void> {
    if (!(await this.read(place))) return;
    await this.#project.rest.ifPresent('DELETE', { url: this.#urlOf(place), reply: computeOperationSchema });
  }

  /** Each call of the result reads on in the VM's serial console. */
  followStartup(place: Place): SliceHandle['startupResult'] {
    const log = new StartupLog();
    const call = { url: `${this.#urlOf(place)}/serialPort`, reply: serialOutputSchema };
    return async () =>
      log.add(await this.#project.rest.call('GET', { ...call, query: { port: '1', start: log.next } }));
  }

  async list(): Promise<Inventory> {
    const { instances, unreachable } = await this.labelled(this.#project.labelNames.managed);
    return {
      slices: instances.flatMap((instance) => this.#listed(instance)),
      gaps: unreachable.map((zone) => ({ zone, message: `Compute Engine could not reach ${zone}` })),
    };
  }

  /** VMs in any zone that have this label, whoever made them. */
  async labelled(label: string): Promise<{ instances: Instance[]; unreachable: string[] }> {
    const pages = await this.#project.rest.pages({
      url: `${this.#url}/aggregated/instances`,
      query: { filter: `labels.${label}=true`, maxResults: '500', returnPartialSuccess: 'true' },
      reply: aggregatedPageSchema,
    });
    return {
      instances: pages.flatMap(({ items }) => Object.values(items)).flatMap((scope) => scope.instances),
      unreachable: pages.flatMap(({ unreachables }) => unreachables.map(leafOf)),
    };
  }

  #listed(instance: Instance): ListedSlice[] {
    const { name: id, zone, labels, creationTimestamp: createdAt, machineType } = instance;
    const { labelNames } = this.#project;
    if (!ifManaged(this.#project, instance) || !labels[labelNames.sliceId]) return [];
    const scaleGroup = labels[labelNames.scaleGroup] ?? '';
    const gcp = { mode: 'vm', machineType: leafOf(machineType) || undefined };
    const template = sliceTemplateSchema.parse({ acceleratorType: 'cpu', gcp });
    return [{ id, zone: leafOf(zone), kind: 'vm', scaleGroup, createdAt, status: statusOf(instance), template }];
  }

  #instance(place: Place): Promise<Instance | undefined> {
    return this.#project.rest.ifPresent('GET', { url: this.#urlOf(place), reply: instanceSchema });
  }

  #urlOf({ id, zone }: Place): string {
    return `${this.#url}/zones/${zone}/instances/${id}`;
  }
}

function statusOf({ name, status, networkInterfaces: [first] }: Instance): SliceStatus {
  const [internalAddress, externalAddress] = [first?.networkIP || null, first?.accessConfigs[0]?.natIP || null];
  const workers = [{ id: workerId(name, 0), internalAddress, externalAddress }];
  return sliceStatus({ state: stateIn(STATES, status), detail: `the VM is ${status}`, workers });
}

function instanceBody({ id, zone, labels, metadata, gcp }: SliceOrder): object {
  const { machineType, diskSizeGb = 50, network, subnetwork, serviceAccount } = gcp;
  // Unlike the TPU API, Compute Engine takes no bare names.
  const within = (collection: string, name: string | undefined): string | undefined =>
    name === undefined || name.includes('/') ? name : `${collection}/${name}`;
  const initializeParams = {
    sourceImage: gcp.sourceImage ?? 'projects/debian-cloud/global/images/family/debian-12',
    diskSizeGb: String(diskSizeGb),
  };
  return {
    name: id,
    machineType: `zones/${zone}/machineTypes/${machineType}`,
    labels,
    tags: { items: gcp.tags },
    metadata: { items: Object.entries(metadata).map(([key, value]) => ({ key, value })) },
    disks: [{ boot: true, autoDelete: true, initializeParams }],
    networkInterfaces: [
      {
        network: within('global/networks', network),
        subnetwork: within(`regions/${regionOf(zone)}/subnetworks`, subnetwork),
        accessConfigs: gcp.externalIps ? [{ type: 'ONE_TO_ONE_NAT' }] : [],
      },
    ],
    serviceAccounts: accountsOf(serviceAccount),
  };
}

function accountsOf(email: string | undefined): object[] {
  if (email === undefined) return [{ email: 'default', scopes: DEFAULT_SCOPES }];
  return email === 'none' ? [] : [{ email, scopes: [CLOUD_PLATFORM_SCOPE] }];
}
