import type { CloudLabels, Inventory, ListedSlice, SliceHandle, SliceRef, VmHandle } from '@muster/engine';
import {
  type GcpMachine,
  InfraError,
  QuotaExhausted,
  regionOf,
  type SliceStatus,
  sliceStatus,
  sliceTemplateSchema,
  Unavailable,
  workerId,
  type WorkerStatus,
} from '@muster/model';
import { StartupLog } from '../startup-log.ts';
import { CLOUD_PLATFORM_SCOPE } from './credentials.ts';
import { computeRefusal } from './errors.ts';
import {
  type CreateOutcome,
  createOrAdopt,
  ifManaged,
  type Project,
  type SliceOrder,
  stateIn,
  type StateTable,
  withOutcome,
} from './project.ts';
import {
  aggregatedPageSchema,
  computeOperationSchema,
  type Instance,
  instancePageSchema,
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
const OPERATION_POLL_MS = 2000;
const OPERATION_POLLS = 300;

type Place = Pick<SliceRef, 'id' | 'zone'>;
export type InstanceOrder = Pick<SliceOrder, 'id' | 'requestId' | 'zone' | 'labels' | 'metadata'> & { gcp: GcpMachine };

/** Compute Engine VMs, as slices of one worker and standing alone. */
export class Instances {
  readonly #project: Project;

  constructor(project: Project) {
    this.#project = project;
  }

  /** Returns the name of the operation. */
  create(order: InstanceOrder): Promise<string | null> {
    return createOrAdopt(
      this.#project.rest.call('POST', {
        url: `${this.#url(order.zone)}/instances`,
        query: { requestId: order.requestId },
        body: instanceBody(order, order.labels[this.#project.labelNames.coordinator] === 'true'),
        reply: computeOperationSchema,
      }),
      async () => (await this.#read(order)) !== undefined,
    );
  }

  async createVm(order: InstanceOrder): Promise<VmHandle> {
    const operation = await this.create(order);
    for (let polls = 0; polls < OPERATION_POLLS; polls++) {
      const outcome = operation === null ? undefined : await this.#outcome(order.zone, operation);
      if (outcome?.refusal) {
        await this.#delete(order);
        const { cause, message, reach } = outcome.refusal;
        throw cause === 'capacity' ? new QuotaExhausted(message, reach) : new InfraError(message);
      }
      const instance = outcome?.running ? undefined : await this.#read(order);
      if (instance?.networkInterfaces[0]?.networkIP) return this.#vm(instance);
      await this.#project.rest.wait(OPERATION_POLL_MS);
    }
    throw new Unavailable(`VM ${order.id} has no address yet; it may still appear in ${order.zone}`);
  }

  handle(ref: SliceRef, labels: CloudLabels): SliceHandle {
    let outcome: CreateOutcome | undefined;
    const log = new StartupLog();
    return {
      ...ref,
      labels,
      describe: async () => {
        if (ref.operation !== null && outcome?.running !== false)
          outcome = await this.#outcome(ref.zone, ref.operation);
        const instance = await this.#read(ref);
        return withOutcome(instance && statusOf(instance), outcome);
      },
      terminate: () => this.#delete(ref),
      startupResult: async () => {
        const url = `${this.#url(ref.zone)}/instances/${ref.id}/serialPort`;
        const query = { port: '1', start: log.next };
        return log.add(await this.#project.rest.call('GET', { url, query, reply: serialOutputSchema }));
      },
    };
  }

  async list(zone: string): Promise<Inventory> {
    return { slices: (await this.#inZone(zone)).flatMap((instance) => this.#listed(instance)), gaps: [] };
  }

  async listEverywhere(): Promise<Inventory> {
    const { instances, unreachable } = await this.#everywhere(this.#project.labelNames.managed);
    return {
      slices: instances.flatMap((instance) => this.#listed(instance)),
      gaps: unreachable.map((zone) => ({ zone, message: `Compute Engine could not reach ${zone}` })),
    };
  }

  /** VMs in any zone that have this label, whoever made them. */
  async listLabelled(label: string): Promise<VmHandle[]> {
    return (await this.#everywhere(label)).instances.map((instance) => this.#vm(instance));
  }

  async #everywhere(label: string): Promise<{ instances: Instance[]; unreachable: string[] }> {
    const pages = await this.#project.rest.pages({
      url: `${this.#projectUrl}/aggregated/instances`,
      query: { ...this.#listQuery, filter: `labels.${label}=true`, returnPartialSuccess: 'true' },
      reply: aggregatedPageSchema,
    });
    return {
      instances: pages.flatMap(({ items }) => Object.values(items)).flatMap((scope) => scope.instances),
      unreachable: pages.flatMap(({ unreachables }) => unreachables.map(leafOf)),
    };
  }

  async listVms(zone: string): Promise<VmHandle[]> {
    const standalone = (await this.#inZone(zone)).filter(({ labels }) => !labels[this.#project.labelNames.sliceId]);
    return standalone.map((instance) => this.#vm(instance));
  }

  async #inZone(zone: string): Promise<Instance[]> {
    const call = { url: `${this.#url(zone)}/instances`, query: this.#listQuery, reply: instancePageSchema };
    return (await this.#project.rest.pages(call)).flatMap(({ items }) => items);
  }

  #listed(instance: Instance): ListedSlice[] {
    const { name, zone, labels, creationTimestamp, machineType } = instance;
    const { sliceId, scaleGroup } = this.#project.labelNames;
    if (!labels[sliceId]) return [];
    const ref: SliceRef = {
      id: name,
      zone: leafOf(zone),
      kind: 'vm',
      scaleGroup: labels[scaleGroup] ?? '',
      createdAt: creationTimestamp,
      operation: null,
    };
    const gcp = { mode: 'vm', machineType: leafOf(machineType) || undefined };
    const template = sliceTemplateSchema.parse({ acceleratorType: 'cpu', gcp });
    return [{ ...this.handle(ref, labels), status: statusOf(instance), template }];
  }

  #vm(instance: Instance): VmHandle {
    const place = { id: instance.name, zone: leafOf(instance.zone) };
    const { internalAddress, externalAddress } = addressesOf(instance);
    return {
      ...place,
      labels: instance.labels,
      running: instance.status === 'RUNNING',
      internalAddress: internalAddress ?? '',
      externalAddress,
      terminate: () => this.#delete(place),
    };
  }

  async #outcome(zone: string, operation: string): Promise<CreateOutcome> {
    const url = `${this.#url(zone)}/operations/${operation}`;
    const found = await this.#project.rest.ifPresent('GET', { url, reply: computeOperationSchema });
    return { running: found !== undefined && found.status !== 'DONE', refusal: found ? computeRefusal(found) : null };
  }

  async #read({ id, zone }: Place): Promise<Instance | undefined> {
    const url = `${this.#url(zone)}/instances/${id}`;
    return ifManaged(this.#project, await this.#project.rest.ifPresent('GET', { url, reply: instanceSchema }));
  }

  async #delete(place: Place): Promise<void> {
    if (!(await this.#read(place))) return;
    const url = `${this.#url(place.zone)}/instances/${place.id}`;
    await this.#project.rest.ifPresent('DELETE', { url, reply: computeOperationSchema });
  }

  get #listQuery(): Record<string, string> {
    return { filter: `labels.${this.#project.labelNames.managed}=true`, maxResults: '500' };
  }

  get #projectUrl(): string {
    const { endpoints, project } = this.#project.settings;
    return `${endpoints.compute}/compute/v1/projects/${project}`;
  }

  #url(zone: string): string {
    return `${this.#projectUrl}/zones/${zone}`;
  }
}

function addressesOf({ networkInterfaces: [first] }: Instance): Omit<WorkerStatus, 'id'> {
  return { internalAddress: first?.networkIP || null, externalAddress: first?.accessConfigs[0]?.natIP || null };
}

function statusOf(instance: Instance): SliceStatus {
  return sliceStatus({
    state: stateIn(STATES, instance.status),
    detail: `the VM is ${instance.status}`,
    workers: [{ id: workerId(instance.name, 0), ...addressesOf(instance) }],
  });
}

function instanceBody({ id, zone, labels, metadata, gcp }: InstanceOrder, isCoordinator: boolean): object {
  const { machineType = 'n2-standard-4', diskSizeGb = 50, network, subnetwork, serviceAccount } = gcp;
  // Unlike the TPU API, Compute Engine takes no bare names.
  const within = (collection: string, name: string | undefined): string | undefined =>
    name === undefined || name.includes('/') ? name : `${collection}/${name}`;
  const initializeParams = {
    sourceImage: gcp.sourceImage ?? 'projects/debian-cloud/global/images/family/debian-12',
    diskSizeGb: String(diskSizeGb),
    ...(isCoordinator && { diskType: `zones/${zone}/diskTypes/pd-ssd` }),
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
    serviceAccounts: serviceAccount === undefined ? [] : [{ email: serviceAccount, scopes: [CLOUD_PLATFORM_SCOPE] }],
  };
}
