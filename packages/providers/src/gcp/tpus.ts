import type { CloudLabels, Inventory, ListedSlice, SliceHandle, SliceRef } from '@muster/engine';
import { sliceKindOf, type SliceStatus } from '@muster/model';
import { CLOUD_PLATFORM_SCOPE } from './credentials.ts';
import { tpuRefusal } from './errors.ts';
import { type CreateOutcome, createOrAdopt, ifManaged, type Project, type SliceOrder, withOutcome } from './project.ts';
import { nodeStatus, queuedStatus, templateOf, wantedNodeOf } from './tpu-status.ts';
import {
  leafOf,
  nodeSchema,
  type QueuedResource,
  queuedResourceSchema,
  type TpuNode,
  tpuOperationSchema,
  type TpuPage,
  tpuPageSchema,
} from './wire.ts';

type Place = Pick<SliceRef, 'id' | 'zone' | 'kind'>;

/** TPU nodes and queued resources. A queued resource and its one node have the same id. */
export class Tpus {
  readonly #project: Project;

  constructor(project: Project) {
    this.#project = project;
  }

  /** Returns the name of the operation. */
  create(order: SliceOrder): Promise<string | null> {
    const place = { ...order, kind: sliceKindOf(order) };
    const call = place.kind === 'queuedTpu' ? this.#queuedRequest(order) : this.#nodeRequest(order);
    return createOrAdopt(
      this.#project.rest.call('POST', { ...call, reply: tpuOperationSchema }),
      async () => (await this.#read(place)) !== undefined,
    );
  }

  handle(ref: SliceRef, labels: CloudLabels): SliceHandle {
    let outcome: CreateOutcome | undefined;
    return {
      ...ref,
      labels,
      describe: async () => {
        if (ref.operation !== null && outcome?.running !== false) outcome = await this.#outcome(ref.operation);
        return withOutcome(await this.#read(ref), outcome);
      },
      terminate: () => this.#delete(ref),
    };
  }

  /** The zone `-` stands for all. The API has no filter, so this has other people's TPUs too. */
  async list(zone: string): Promise<Inventory> {
    const pagesOf = (collection: string): Promise<TpuPage[]> =>
      this.#project.rest.pages({ url: `${this.#url(zone)}/${collection}`, reply: tpuPageSchema });
    // In this order, or a request that turns active between the two would seem to have no node.
    const pages = [...(await pagesOf('queuedResources')), ...(await pagesOf('nodes'))];
    const keyOf = ({ name }: { name: string }): string => `${zoneOf(name)}/${leafOf(name)}`;
    const nodes = new Map(pages.flatMap((page) => page.nodes).map((node) => [keyOf(node), node]));

    const queued = pages
      .flatMap((page) => page.queuedResources)
      .flatMap((request) => {
        const [wanted, node] = [wantedNodeOf(request), nodes.get(keyOf(request))];
        nodes.delete(keyOf(request));
        return wanted ? [this.#listed(wanted, queuedStatus(leafOf(request.name), request, node), request)] : [];
      });
    return {
      slices: [
        ...queued,
        ...[...nodes.values()].map((node) => this.#listed(node, nodeStatus(leafOf(node.name), node))),
      ],
      gaps: [...new Set(pages.flatMap((page) => page.unreachable).map(leafOf))].map((location) => ({
        zone: location,
        message: `the TPU API could not reach ${location}`,
      })),
    };
  }

  #listed(node: TpuNode, status: SliceStatus, request?: QueuedResource): ListedSlice {
    const { name, createTime } = request ?? node;
    const ref: SliceRef = {
      id: leafOf(name),
      zone: zoneOf(name),
      kind: request ? 'queuedTpu' : 'tpuNode',
      scaleGroup: node.labels[this.#project.labelNames.scaleGroup] ?? '',
      createdAt: createTime,
      operation: null,
    };
    return { ...this.handle(ref, node.labels), status, template: templateOf(node, request) };
  }

  #nodeRequest(order: SliceOrder): { url: string; query: Record<string, string>; body: object } {
    const scheduling = order.capacityType === 'on-demand' ? {} : { schedulingConfig: { [order.capacityType]: true } };
    return {
      url: `${this.#url(order.zone)}/nodes`,
      query: { nodeId: order.id },
      body: { ...nodeBody(order), ...scheduling },
    };
  }

  #queuedRequest(order: SliceOrder): { url: string; query: Record<string, string>; body: object } {
    const { id, zone, requestId, capacityType, gcp } = order;
    const parent = this.#parent(zone);
    // Only v2alpha1 can ask for reserved capacity without naming the reservation.
    const anyReservation = capacityType === 'reserved' && gcp.reservation === undefined;
    return {
      url: `${this.#url(zone, anyReservation ? 'v2alpha1' : 'v2')}/queuedResources`,
      query: { queuedResourceId: id, requestId },
      body: {
        tpu: { nodeSpec: [{ parent, nodeId: id, node: nodeBody(order) }] },
        ...(capacityType === 'spot' && { spot: {} }),
        ...(anyReservation && { guaranteed: { reserved: true } }),
        ...(gcp.reservation !== undefined && {
          guaranteed: {},
          reservationName: `${parent}/reservations/${leafOf(gcp.reservation)}`,
        }),
      },
    };
  }

  async #outcome(operation: string): Promise<CreateOutcome> {
    const url = `${this.#project.settings.endpoints.tpu}/v2/${operation}`;
    const found = await this.#project.rest.ifPresent('GET', { url, reply: tpuOperationSchema });
    return { running: found?.done === false, refusal: found?.error ? tpuRefusal(found.error) : null };
  }

  async #read(place: Place): Promise<SliceStatus | undefined> {
    const request = await this.#request(place);
    const node = !request || request.state.state === 'ACTIVE' ? await this.#node(place) : undefined;
    return request ? queuedStatus(place.id, request, node) : node && nodeStatus(place.id, node);
  }

  async #delete(place: Place): Promise<void> {
    const request = await this.#request(place);
    const node = request ? undefined : await this.#node(place);
    const remove = async (path: string, query = {}): Promise<boolean> => {
      const call = { url: `${this.#url(place.zone)}/${path}`, query, reply: tpuOperationSchema };
      return (await this.#project.rest.ifPresent('DELETE', call)) !== undefined;
    };
    const owner = request?.name ?? node?.queuedResource;
    if (owner && (await remove(`queuedResources/${leafOf(owner)}`, { force: 'true' }))) return;
    if (node) await remove(`nodes/${place.id}`);
  }

  async #node({ id, zone }: Place): Promise<TpuNode | undefined> {
    const url = `${this.#url(zone)}/nodes/${id}`;
    return ifManaged(this.#project, await this.#project.rest.ifPresent('GET', { url, reply: nodeSchema }));
  }

  async #request({ id, zone, kind }: Place): Promise<QueuedResource | undefined> {
    if (kind !== 'queuedTpu') return undefined;
    const url = `${this.#url(zone)}/queuedResources/${id}`;
    const request = await this.#project.rest.ifPresent('GET', { url, reply: queuedResourceSchema });
    return request && ifManaged(this.#project, wantedNodeOf(request)) && request;
  }

  #parent(zone: string): string {
    return `projects/${this.#project.settings.project}/locations/${zone}`;
  }

  #url(zone: string, version = 'v2'): string {
    return `${this.#project.settings.endpoints.tpu}/${version}/${this.#parent(zone)}`;
  }
}

function nodeBody({ acceleratorVariant, labels, metadata, gcp }: SliceOrder): object {
  const { runtimeVersion, network, subnetwork, externalIps, serviceAccount, tags } = gcp;
  return {
    acceleratorType: acceleratorVariant,
    runtimeVersion,
    labels,
    metadata,
    tags,
    networkConfig: { network, subnetwork, enableExternalIps: externalIps },
    ...(serviceAccount !== undefined && { serviceAccount: { email: serviceAccount, scope: [CLOUD_PLATFORM_SCOPE] } }),
  };
}

function zoneOf(name: string): string {
  return /\/locations\/([^/]+)/.exec(name)?.[1] ?? '';
}
