import type { Command } from '@muster/engine';
import { errorBodySchema, type Route } from '@muster/model';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type * as z from 'zod';
import type { Caller } from './access/caller.ts';

type Handler<R extends Route> = (input: {
  params: z.output<R['params']>;
  query: z.output<R['query']>;
  body: R['body'] extends z.ZodType ? z.output<R['body']> : undefined;
  /** Has the route's access, and reaches any `namespace` in its path or query. */
  caller: Caller;
  /** For setting a header. */
  reply: FastifyReply;
  commit: FastifyRequest['commit'];
}) => z.output<R['response']> | Promise<z.output<R['response']>>;

declare module 'fastify' {
  interface FastifyInstance {
    serve: typeof serve;
  }
}

/** Serves one of the model's `routes`. */
export function serve<R extends Route>(this: FastifyInstance, route: R, handler: Handler<R>): void {
  const { method, path, summary, access, params, query, body, response } = route;
  this.route({
    method,
    url: path,
    config: { access },
    schema: {
      summary,
      params,
      querystring: query,
      ...(body && { body }),
      response: { 200: response, default: errorBodySchema },
    },
    handler: (request, reply) => {
      const commit = <T>(command: Command<T>): Promise<T> => request.commit(command);
      const input = { params: request.params, query: request.query, body: request.body, caller: request.caller };
      return handler({ ...input, commit, reply } as Parameters<typeof handler>[0]);
    },
  });
}
