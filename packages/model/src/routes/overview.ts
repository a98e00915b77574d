import * as z from 'zod';
import { eventQuerySchema, eventSchema } from '../event.ts';
import { hostReadingsSchema, statusSchema, usageSchema } from '../overview.ts';
import { parseDurationMs } from '../quantity.ts';
import { capacitySchema } from '../queue.ts';
import { route } from './route.ts';

const namespaceQuery = z.strictObject({
  namespace: z.string().optional().describe("Leaves out other namespaces' work. Hosts and chips are still the fleet's"),
});

/** Reading the fleet as a whole. */
export const overviewRoutes = {
  getCapacity: route('GET', '/capacity', {
    summary: 'Free and stranded chips, and the largest gangs that fit now',
    access: 'viewer',
    response: capacitySchema,
  }),
  getStatus: route('GET', '/status', {
    summary: 'What is broken, what Muster did, and what needs a person',
    access: 'viewer',
    query: namespaceQuery,
    response: statusSchema,
  }),
  getUsage: route('GET', '/usage', {
    summary: 'Chip-hours and goodput by namespace',
    access: 'viewer',
    query: namespaceQuery.extend({
      period: z
        .string()
        .refine((period) => parseDurationMs(period) > 0, 'must be a time, such as 7d')
        .default('7d'),
    }),
    response: usageSchema,
  }),
  getHostReadings: route('GET', '/hosts/:name/readings', {
    summary: "The last hour of a host's chip readings, from its agent",
    access: 'viewer',
    response: hostReadingsSchema,
  }),
  listReadings: route('GET', '/readings', {
    summary: "Every chip's latest reading",
    access: 'viewer',
    response: z.object({ items: z.array(hostReadingsSchema) }),
  }),
  listEvents: route('GET', '/events', {
    summary: 'What Muster has seen and decided, newest first',
    access: 'viewer',
    query: eventQuerySchema,
    response: z.object({ items: z.array(eventSchema) }),
  }),
};
