import { createReadStream } from 'node:fs';
import { type ControlPlane, setHostSsh, tearDown } from '@muster/engine';
import { AGENT_BINARIES_PATH, MusterError, routes } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { routeServer } from '../serve-route.ts';
import { type AgentBinaries, type Architecture, ARCHITECTURES } from './agent-binaries.ts';
import type { Invitation } from './provisioning.ts';

export function addProviderRoutes(
  app: FastifyInstance,
  plane: ControlPlane,
  { binaries, invitation }: { binaries: AgentBinaries; invitation: Promise<Invitation> },
): void {
  const serve = routeServer(app);
  serve(routes.getCoordinator, async () => ({ advertisedUrl: (await invitation).coordinatorUrl }));
  serve(routes.setHostSsh, ({ params, body, commit }) => commit(setHostSsh(params.name, body.destination)));
  serve(routes.tearDown, async ({ commit }) => {
    const unlisted = await plane.stocktaker.takeStock();
    return { ...(await commit(tearDown())), unlisted };
  });

  app.get<{ Params: { arch: Architecture } }>(
    `${AGENT_BINARIES_PATH}/:arch`,
    {
      config: { access: 'join' },
      schema: { summary: "The agent's binary, for a new machine", params: z.object({ arch: z.enum(ARCHITECTURES) }) },
    },
    ({ params: { arch } }, reply) => {
      const file = binaries.fileOf(arch);
      if (file === undefined) throw new MusterError('notFound', `this coordinator has no agent binary for ${arch}`);
      return reply.type('application/octet-stream').send(createReadStream(file));
    },
  );
}
