import * as z from 'zod';
import { API_ROOT } from '../api.ts';
import { eventQuerySchema, eventSchema } from '../event.ts';
import { hostReadingsSchema, statusSchema, usageSchema } from '../overview.ts';
import { parseDurationMs } from '../quantity.ts';
import { capacitySchema } from '../queue.ts';
import { hostParams, nothing, type Route } from './route.ts';

const namespaceQuery = z.strictObject({
  namespace: z.string().optional().describe("Leaves out other namespaces' work. Hosts and chips are still the fleet's"),
});

/** Reading the fleet as a whole. */
export const overviewRoutes = {
  getCapacity: {
    method: 'GET',
    path: `${API_ROOT}/capacity`,
    summary: 'Free and stranded chips, and the largest gangs that fit now',
    access: 'viewer',
    params: nothing,
    query: nothing,
    response: capacitySchema,
  },
  getStatus: {
    method: 'GET',
    path: `${API_ROOT}/status`,
    summary: 'What is broken, what Muster did, and what needs a person',
    access: 'viewer',
    params: nothing,
    query: namespaceQuery,
    response: statusSchema,
  },
  getUsage: {
    method: 'GET',
    path: `${API_ROOT}/usage`,
    summary: 'Chip-hours and goodput by namespace',
    access: 'viewer',
    params: nothing,
    query: namespaceQuery.extend({
      period: z
        .string()
        .refine((period) => parseDurationMs(period) > 0, 'must be a time, such as 7d')
        .default('7d'),
    }),
    response: usageSchema,
  },
  getHostReadings: {
    method: 'GET',
    path: `${API_ROOT}/hosts/:name/readings`,
    summary: "The last hour of a host's chip readings, from its agent",
    access: 'viewer',
    params: hostParams,
    query: nothing,
    response: hostReadingsSchema,
  },
  listReadings: {
    method: 'GET',
    path: `${API_ROOT}/readings`,
    summary: "Every chip's latest reading",
    access: 'viewer',
    params: nothing,
    query: nothing,
    response: z.object({ items: z.array(hostReadingsSchema) }),
  },
  listEvents: {
    method: 'GET',
    path: `${API_ROOT}/events`,
    summary: 'What Muster has seen and decided, newest first',
    access: 'viewer',
    params: nothing,
    query: eventQuerySchema,
    response: z.object({ items: z.array(eventSchema) }),
  },
} as const satisfies Record<string, Route>;
