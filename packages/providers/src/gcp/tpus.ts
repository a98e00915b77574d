import type { Inventory, ListedSlice } from '@muster/autoscaler';
import { type Labels, sliceKindOf, type SliceStatus } from '@muster/model';
import { CLOUD_PLATFORM_SCOPE } from './credentials.ts';
import { tpuRefusal } from './errors.ts';
import { type CreateOutcome, ifManaged, type Place, type Project, type SliceApi, type SliceOrder } from './project.ts';
import type { Call } from './rest.ts';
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

/** TPU nodes and queued resources. A queued resource and its one node have the same id. */
export class Tpus implements SliceApi {
  readonly #project: Project;

  constructor(project: Project) {
    this.#project = project;
  }

  createCall(order: SliceOrder): Call<{ name: string }> {
    if (sliceKindOf(order) === 'queuedTpu') return { ...this.#queuedRequest(order), reply: tpuOperationSchema };
    const scheduling = order.capacityType === 'on-demand' ? {} : { schedulingConfig: { [order.capacityType]: true } };
    const body = { ...nodeBody(order), ...scheduling };
    return { url: `${this.#url(order.zone)}/nodes`, query: { nodeId: order.id }, body, reply: tpuOperationSchema };
  }

  /** The zone `-` stands for all. The API has no filter, so other people's TPUs are left out here. */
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
        return wanted ? this.#listed(wanted, queuedStatus(leafOf(request.name), request, node), request) : [];
      });
    const plain = [...nodes.values()].flatMap((node) => this.#listed(node, nodeStatus(leafOf(node.name), node)));
    return {
      slices: [...queued, ...plain],
      gaps: [...new Set(pages.flatMap((page) => page.unreachable).map(leafOf))].map((location) => ({
        zone: location,
        message: `the TPU API could not reach ${location}`,
      })),
    };
  }

  #listed(node: TpuNode, status: SliceStatus, request?: QueuedResource): ListedSlice[] {
    if (!ifManaged(this.#project, node)) return [];
    const { name, createTime: createdAt } = request ?? node;
    const place: Place = { id: leafOf(name), zone: zoneOf(name), kind: request ? 'queuedTpu' : 'tpuNode' };
    const scaleGroup = node.labels[this.#project.labelNames.scaleGroup] ?? '';
    return [{ ...place, scaleGroup, createdAt, status, template: templateOf(node, request) }];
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

  async outcome(operation: string): Promise<CreateOutcome | undefined> {
    const url = `${this.#project.settings.endpoints.tpu}/v2/${operation}`;
    const found = await this.#project.rest.ifPresent('GET', { url, reply: tpuOperationSchema });
    return found && { running: !found.done, refusal: found.error ? tpuRefusal(found.error) : null };
  }

  async labels(place: Place): Promise<Labels | undefined> {
    const request = await this.#anyRequest(place);
    return (request ? wantedNodeOf(request) : await this.#anyNode(place))?.labels;
  }

  async read(place: Place): Promise<SliceStatus | undefined> {
    const request = await this.#request(place);
    const node = !request || request.state.state === 'ACTIVE' ? await this.#node(place) : undefined;
    return request ? queuedStatus(place.id, request, node) : node && nodeStatus(place.id, node);
  }

  async delete(place: Place): Promise<void> {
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

  async #node(place: Place): Promise<TpuNode | undefined> {
    return ifManaged(this.#project, await this.#anyNode(place));
  }

  async #request(place: Place): Promise<QueuedResource | undefined> {
    const request = await this.#anyRequest(place);
    return request && ifManaged(this.#project, wantedNodeOf(request)) && request;
  }

  #anyNode({ id, zone }: Place): Promise<TpuNode | undefined> {
    return this.#project.rest.ifPresent('GET', { url: `${this.#url(zone)}/nodes/${id}`, reply: nodeSchema });
  }

  async #anyRequest({ id, zone, kind }: Place): Promise<QueuedResource | undefined> {
    if (kind !== 'queuedTpu') return undefined;
    const url = `${this.#url(zone)}/queuedResources/${id}`;
    return this.#project.rest.ifPresent('GET', { url, reply: queuedResourceSchema });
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
  // This API knows the default account by its having no address.
  const email = serviceAccount === 'default' ? undefined : serviceAccount;
  return {
    acceleratorType: acceleratorVariant,
    runtimeVersion,
    labels,
    metadata,
    tags,
    networkConfig: { network, subnetwork, enableExternalIps: externalIps },
    ...(serviceAccount !== undefined && { serviceAccount: { email, scope: [CLOUD_PLATFORM_SCOPE] } }),
  };
}

function zoneOf(name: string): string {
  return /\/locations\/([^/]+)/.exec(name)?.[1] ?? '';
}
