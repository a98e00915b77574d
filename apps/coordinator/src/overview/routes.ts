import { askCapacity, type ControlPlane } from '@muster/api';
import { type FleetStatus, parseDurationMs, routes } from '@muster/model';
import type { SqliteStore } from '@muster/store';
import type { FastifyInstance } from 'fastify';
import { narrowedTo, reaches } from '../access/caller.ts';
import { slicesVisibleTo } from '../access/visibility.ts';
import { startMetrics } from './metrics.ts';
import { LatestReadings, readingsOf } from './readings.ts';
import { sharedAnswers } from './shared-answers.ts';
import { statusOf } from './status.ts';
import type { UsageLedger } from './usage.ts';

export function addOverviewRoutes(
  app: FastifyInstance,
  plane: ControlPlane,
  store: SqliteStore,
  usage: UsageLedger,
): void {
  const latest = new LatestReadings(plane);
  // Every open dashboard asks, and the answer takes a look at every chip.
  const shareStatus = sharedAnswers<FleetStatus>();
  const scrape = startMetrics(plane);

  app.serve(routes.getStatus, ({ query, caller }) => {
    const asker = narrowedTo(caller, query.namespace);
    return shareStatus(JSON.stringify(asker.namespaces), () => statusOf(plane, asker, Date.now()));
  });
  app.serve(routes.getUsage, ({ query, caller }) => {
    const asker = narrowedTo(caller, query.namespace);
    return usage.report(parseDurationMs(query.period), (namespace) => reaches(asker, namespace));
  });
  app.serve(routes.getCapacity, () => plane.engine.dryRun(askCapacity));
  app.serve(routes.listEvents, ({ query, caller }) => ({
    items: store.events.read({
      ...query,
      within: caller.namespaces,
      slices: slicesVisibleTo(caller, plane.engine.fleet),
    }),
  }));
  app.serve(routes.getHostReadings, ({ params }) => readingsOf(plane, params.name, true));
  app.serve(routes.listReadings, async () => ({ items: await latest.get() }));

  app.get(
    '/metrics',
    { config: { access: 'viewer' }, schema: { summary: 'Prometheus metrics' } },
    async ({ caller }, reply) => {
      const { contentType, text } = await scrape(caller);
      return reply.type(contentType).send(text);
    },
  );
}
