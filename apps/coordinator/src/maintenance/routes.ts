import {
  clearFaults,
  type ControlPlane,
  cordon,
  injectFault,
  pauseAutomation,
  releaseHost,
  resumeAutomation,
  uncordon,
} from '@muster/engine';
import { routes } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import { routeServer } from '../serve-route.ts';

export function addMaintenanceRoutes(app: FastifyInstance, { engine, hosts }: ControlPlane): void {
  const serve = routeServer(app);
  serve(routes.cordon, ({ body, commit }) => commit(cordon(body)));
  serve(routes.uncordon, ({ body, commit }) => commit(uncordon(body)));
  serve(routes.injectFault, ({ params, body, commit }) => commit(injectFault(params.name, body)));
  serve(routes.clearFaults, ({ params, query, commit }) => commit(clearFaults(params.name, query.chip)));
  serve(routes.releaseHost, ({ params, query, commit }) => commit(releaseHost(params.name, query.chip)));
  serve(routes.getAutomation, () => engine.automation);
  serve(routes.pauseAutomation, ({ body, commit }) => commit(pauseAutomation(body)));
  serve(routes.resumeAutomation, ({ commit }) => commit(resumeAutomation()));

  serve(routes.getBreaker, () => hosts.breaker);
  serve(routes.resetBreaker, () => {
    hosts.resetBreaker();
    return hosts.breaker;
  });
}
