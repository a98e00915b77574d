import type { Readable } from 'node:stream';
import {
  AGENT_BINARIES_PATH,
  BACKUP_PATH,
  collectionPath,
  DEFAULT_NAMESPACE,
  type ExecResult,
  type Kind,
  limits,
  type listQuerySchema,
  type manifestSchema,
  MusterError,
  parseDurationMs,
  type ResourceOf,
  routes,
  WATCH_PATH,
  type WatchFilter,
  type WatchMessage,
} from '@muster/model';
import type * as z from 'zod';
import { type ClientOptions, encodeSegment, Endpoint, type Query } from './endpoint.ts';
import { exec, type ExecOptions } from './exec.ts';
import { download, request } from './request.ts';
import { framesOf } from './socket.ts';
import { upload, type UploadOptions } from './upload.ts';

/** A manifest as people write it, with the defaults left out. */
export type ManifestInput = z.input<typeof manifestSchema>;

interface Abortable {
  signal?: AbortSignal;
}

interface Scope extends Abortable {
  /** Ignored for a kind that belongs to the whole fleet. */
  namespace?: string;
}

interface Waiting {
  /** For a claim: answer once it is no longer `Pending`, or after this long, such as `30s`. */
  wait?: string;
}

type Routes = typeof routes;
type RouteName = keyof Routes;
type ParamsOf<R extends RouteName> = Routes[R]['path'] extends `${string}/:${string}`
  ? { params: z.input<Routes[R]['params']> }
  : unknown;
type BodyOf<R extends RouteName> = Routes[R] extends { body: infer Body } ? { body: z.input<Body> } : unknown;
type CallInput<R extends RouteName> = ParamsOf<R> &
  BodyOf<R> &
  Abortable & { query?: Partial<z.output<Routes[R]['query']>> };
type CallArguments<R extends RouteName> = unknown extends ParamsOf<R> & BodyOf<R>
  ? [input?: CallInput<R>]
  : [input: CallInput<R>];
type ResponseOf<R extends RouteName> = z.output<Routes[R]['response']>;

/**
 * Calls a coordinator. A failure is a `MusterError`, and an aborted call throws its signal's reason.
 *
 * @example
 * const client = new Client({ url, token });
 * await client.call('injectFault', { params: { name: 'host-1' }, body: { chip: 3, code: '80E01801' } });
 * const { status } = await client.get('Job', 'train');
 */
export class Client {
  readonly #endpoint: Endpoint;

  constructor(options: ClientOptions) {
    this.#endpoint = new Endpoint(options);
  }

  /** The CA that this client trusts; undefined for the system's. */
  ca(): Promise<string | undefined> {
    return this.#endpoint.ca();
  }

  /** Calls one of the model's `routes`. */
  async call<R extends RouteName>(name: R, ...[input]: CallArguments<R>): Promise<ResponseOf<R>> {
    const { params = {}, ...rest } = (input ?? {}) as { params?: Record<string, string>; query?: Query };
    const { method, path: pattern } = routes[name];
    const path = pattern.replace(/:(\w+)/g, (_match, param: string) => encodeSegment(params[param] ?? ''));
    const waitMs = name === 'exec' ? limits.waitSeconds * 1000 : 0;
    return request(this.#endpoint, { waitMs, ...rest, method, path });
  }

  /** Runs a command in a pod, with streams of any size. Aborting kills it. */
  exec(pod: string, options: ExecOptions): Promise<ExecResult> {
    return exec(this.#endpoint, pod, options);
  }

  /** The bytes of a backup, which start once the coordinator has made it. */
  backup(): Promise<Readable> {
    return download(this.#endpoint, BACKUP_PATH, limits.waitSeconds * 1000);
  }

  /** Sends what the coordinator lacks of an archive, so calling it again resumes. */
  upload(options: UploadOptions): Promise<void> {
    return upload(this.#endpoint, options);
  }

  /** The agent's binary, which only a join token may fetch. */
  agentBinary(arch: string, joinToken: string): Promise<Readable> {
    const headers = { authorization: `Bearer ${joinToken}` };
    return download(this.#endpoint, `${AGENT_BINARIES_PATH}/${encodeSegment(arch)}`, this.#endpoint.timeoutMs, headers);
  }

  /** The code is in the fragment, which a browser sends to no server. */
  async signInLink(): Promise<string> {
    return `${this.#endpoint.url}/#/sign-in/${(await this.call('createSignInCode')).code}`;
  }

  /** Lists one namespace, or all of them when none is given. */
  async list<K extends Kind>(
    kind: K,
    { namespace, job, pool, signal }: Scope & z.output<typeof listQuerySchema> = {},
  ): Promise<ResourceOf<K>[]> {
    const path = collectionPath(kind, namespace === undefined ? undefined : encodeSegment(namespace));
    const query = { job, pool };
    return (await request<{ items: ResourceOf<K>[] }>(this.#endpoint, { method: 'GET', path, query, signal })).items;
  }

  async get<K extends Kind>(
    kind: K,
    name: string,
    { namespace, wait, signal }: Scope & Waiting = {},
  ): Promise<ResourceOf<K>> {
    const path = resourcePath(kind, name, namespace);
    return request(this.#endpoint, { method: 'GET', path, ...waiting(wait), signal });
  }

  /** Like `get`, for a resource that need not exist. */
  find<K extends Kind>(kind: K, name: string, scope?: Scope): Promise<ResourceOf<K> | null> {
    return this.get(kind, name, scope).catch((error: unknown) => {
      if (error instanceof MusterError && error.code === 'notFound') return null;
      throw error;
    });
  }

  /** Creates or updates one resource. */
  async put<M extends ManifestInput>(
    manifest: M,
    { wait, signal }: Abortable & Waiting = {},
  ): Promise<ResourceOf<M['kind']>> {
    const { kind, metadata }: ManifestInput = manifest;
    const namespace = 'namespace' in metadata ? metadata.namespace?.toString() : undefined;
    const path = resourcePath(kind, String(metadata.name), namespace);
    return request(this.#endpoint, { method: 'PUT', path, body: manifest, ...waiting(wait), signal });
  }

  /** Returns the resource as it was. */
  async delete<K extends Kind>(kind: K, name: string, { namespace, signal }: Scope = {}): Promise<ResourceOf<K>> {
    return request(this.#endpoint, { method: 'DELETE', path: resourcePath(kind, name, namespace), signal });
  }

  /**
   * A snapshot, then each change, over one connection. Leaving the loop closes it. When the connection ends this throws
   * `UnreachableError`, and watching again starts from a new snapshot.
   */
  async *watch(filter: WatchFilter = {}, { signal }: Abortable = {}): AsyncGenerator<WatchMessage> {
    const query = { ...filter, kind: filter.kind?.toString() };
    for await (const [frame] of framesOf(this.#endpoint, { path: WATCH_PATH, query, signal })) {
      yield JSON.parse(frame.toString()) as WatchMessage;
    }
  }
}

function waiting(wait: string | undefined): { query: Query; waitMs: number } | undefined {
  if (wait === undefined) return undefined;
  // The coordinator refuses a malformed or overlong wait, and says why.
  return { query: { wait }, waitMs: Math.min(parseDurationMs(wait) || 0, limits.waitSeconds * 1000) };
}

function resourcePath(kind: Kind, name: string, namespace = DEFAULT_NAMESPACE): string {
  return `${collectionPath(kind, encodeSegment(namespace))}/${encodeSegment(name)}`;
}
