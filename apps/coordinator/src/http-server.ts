import { IncomingMessage } from 'node:http';
import swagger from '@fastify/swagger';
import type { Command, Engine } from '@muster/engine';
import {
  type Access,
  API_ROOT,
  errorStatuses,
  formatBytes,
  limits,
  type Logger,
  MusterError,
  parse,
  requireJsonWithinLimits,
  VERSION,
} from '@muster/model';
import Fastify, { type FastifyError, type FastifyInstance, type FastifyRequest } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import type * as z from 'zod';
import { auditChanges } from './access/audit.ts';
import { type Caller, requireNamespace } from './access/caller.ts';
import type { Credentials } from './access/credentials.ts';
import { boundRequests } from './floods/requests.ts';
import type { Unread } from './floods/unread.ts';
import { serve } from './serve-route.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Who may call the route. Left out, it takes the admin role, so a new route is never open by accident. */
    access?: Access | undefined;
    /** False for a step of a larger change, such as one part of an upload, whose last step is recorded. */
    audited?: false;
    /** The body stays in memory until the answer, which may wait for the disk. */
    keepsBody?: true;
  }

  interface FastifyRequest {
    /** Not set on a route that is open to anyone. */
    caller: Caller;
    /** Makes a change in the caller's name. On a route that takes `?dryRun=true`, that only rehearses it. */
    commit<T>(command: Command<T>): Promise<T>;
  }
}

const REQUEST_TIMEOUT_MS = 60_000;

/** Node sends every offer of an upgrade past the routes. Only WebSockets should go: Java and curl offer HTTP/2. */
class Request extends IncomingMessage {
  get upgrade(): boolean {
    return this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(_offered: boolean) {}
}

export interface HttpServerOptions {
  engine: Engine;
  credentials: Credentials;
  unread: Unread;
  log: Logger;
  /** PEM. Without it the server speaks plain HTTP. */
  tls?: { cert: string; key: string } | undefined;
  /** Told of each route as it is added, such as `GET /healthz`. */
  onRoute: (route: string) => void;
}

/** A server with authentication, validation, error bodies and OpenAPI, ready for routes. */
export async function createHttpServer(options: HttpServerOptions): Promise<FastifyInstance> {
  const { engine, credentials, unread, log, tls, onRoute } = options;
  const app = Fastify({
    bodyLimit: limits.bodyBytes,
    requestTimeout: REQUEST_TIMEOUT_MS,
    forceCloseConnections: true,
    http: { IncomingMessage: Request },
    ...(tls && ({ https: { ...tls, IncomingMessage: Request } } as object)),
    routerOptions: { maxParamLength: 256 },
  });

  app.addHook('onRoute', ({ method, url }) => [method].flat().forEach((each) => onRoute(`${each} ${url}`)));
  app.decorate('serve', serve);
  app.decorateRequest('caller');
  auditChanges(app, engine);
  app.addHook('onRequest', async (request) => {
    const access = accessOf(request);
    if (access === 'anyone') return;
    request.caller = credentials.admit(request.raw, access);
    for (const part of [request.params, request.query] as { namespace?: string }[]) {
      requireNamespace(request.caller, part.namespace);
    }
  });
  boundRequests(app, unread);
  // A body can take a minute to arrive, and its token may be revoked meanwhile.
  app.addHook('preHandler', async (request) => {
    const access = accessOf(request);
    if (request.body !== undefined && access !== 'anyone') credentials.admit(request.raw, access);
  });

  // Every body is JSON whatever its label, since curl labels it as a form by default.
  const parseJson = app.getDefaultJsonParser('error', 'error');
  app.removeAllContentTypeParsers();
  app.addContentTypeParser<string>('*', { parseAs: 'string' }, (request, body, done) => {
    try {
      requireJsonWithinLimits(body);
    } catch (error) {
      return done(error as Error);
    }
    return body === '' ? done(null, undefined) : parseJson(request, body, done);
  });
  app.setValidatorCompiler<z.ZodType>(({ schema }) => (input: unknown) => {
    try {
      return { value: parse(schema, input) };
    } catch (error) {
      return { error: error as Error };
    }
  });
  // Responses are typed by the same schemas at compile time.
  app.setSerializerCompiler(() => (body) => JSON.stringify(body));

  app.setNotFoundHandler(({ method, url }) => {
    throw new MusterError('notFound', `there is no route ${method} ${url}`);
  });
  app.setErrorHandler<FastifyError>((thrown, request, reply) => {
    const error = asMusterError(thrown, request);
    if (error.code === 'internal') log.error({ err: thrown }, 'a request failed');
    return reply.status(errorStatuses[error.code]).send(bodyOf(error));
  });

  await app.register(swagger, {
    transform: jsonSchemaTransform,
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Muster', version: VERSION },
      components: { securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } } },
      security: [{ bearer: [] }],
    },
  });
  app.get(`${API_ROOT}/openapi.json`, { config: { access: 'viewer' }, schema: { summary: 'This document' } }, () =>
    app.swagger(),
  );

  const open = (summary: string): object => ({ config: { access: 'anyone' }, schema: { summary, security: [] } });
  app.get('/healthz', open('The process is alive'), () => 'ok');
  app.get('/readyz', open('The coordinator can store changes'), () => {
    if (engine.commitError !== null) throw new MusterError('unavailable', 'the database is refusing writes');
    return 'ok';
  });
  return app;
}

function accessOf({ routeOptions, is404 }: FastifyRequest): Access {
  return routeOptions.config.access ?? (is404 ? 'viewer' : 'admin');
}

export function bodyOf({ code, message, problems }: MusterError): object {
  return { code, message, problems };
}

function asMusterError(error: FastifyError, { routeOptions }: FastifyRequest): MusterError {
  if (error instanceof MusterError) return error;
  if (error.statusCode === errorStatuses.tooLarge) {
    return new MusterError(
      'tooLarge',
      `the request body is larger than the limit of ${formatBytes(routeOptions.bodyLimit)}`,
    );
  }
  if (error.code === 'FST_ERR_CTP_INVALID_JSON_BODY')
    return new MusterError('invalid', 'the request body is not valid JSON');
  const isUsersFault = error.statusCode !== undefined && error.statusCode < errorStatuses.internal;
  return isUsersFault
    ? new MusterError('invalid', error.message)
    : new MusterError('internal', "internal error; see the coordinator's log");
}
