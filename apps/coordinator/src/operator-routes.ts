// The operator's controls over hosts, automation and providers.
import { createReadStream } from 'node:fs';
import {
  breakerOf,
  clearFaults,
  confirmSharedCauses,
  type ControlPlane,
  cordon,
  forgetSlice,
  injectFault,
  pauseAutomation,
  releaseHost,
  releaseHosts,
  resumeAutomation,
  setHostSsh,
  tearDown,
  uncordon,
} from '@muster/api';
import { AGENT_BINARIES_PATH, MusterError, routes } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { type AgentBinaries, type Architecture, ARCHITECTURES } from './providers/agent-binaries.ts';
import type { Invitation } from './providers/provisioning.ts';

export function addOperatorRoutes(
  app: FastifyInstance,
  plane: ControlPlane,
  { binaries, invitation }: { binaries: AgentBinaries; invitation: Promise<Invitation> },
): void {
  const { engine, hosts, inventory } = plane;
  app.serve(routes.cordon, ({ body, commit }) => commit(cordon(body)));
  app.serve(routes.uncordon, ({ body, commit }) => commit(uncordon(body)));
  app.serve(routes.injectFault, ({ params, body, commit }) => commit(injectFault(params.name, body)));
  app.serve(routes.clearFaults, ({ params, query, commit }) => commit(clearFaults(params.name, query.chip)));
  app.serve(routes.releaseHost, ({ params, query, commit }) => commit(releaseHost(params.name, query.chip)));
  app.serve(routes.releaseHosts, ({ body, commit }) => commit(releaseHosts(body)));
  app.serve(routes.getAutomation, () => engine.automation);
  app.serve(routes.pauseAutomation, ({ body, commit }) => commit(pauseAutomation(body)));
  app.serve(routes.resumeAutomation, ({ commit }) => commit(resumeAutomation()));

  app.serve(routes.getBreaker, () => breakerOf(plane));
  app.serve(routes.resetBreaker, async () => {
    // Not through `commit`, so that it is audited even when only silent hosts were held back.
    await plane.engine.request(confirmSharedCauses());
    hosts.resetBreaker();
    return breakerOf(plane);
  });

  app.serve(routes.getCoordinator, async () => ({ advertisedUrl: (await invitation).coordinatorUrl }));
  app.serve(routes.setHostSsh, ({ params, body, commit }) => commit(setHostSsh(params.name, body.destination)));
  app.serve(routes.forgetSlice, ({ params, commit }) => commit(forgetSlice(params.name)));
  app.serve(routes.tearDown, async ({ commit }) => {
    const unlisted = await inventory.sync();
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
