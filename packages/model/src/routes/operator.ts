import * as z from 'zod';
import { applyQuerySchema } from '../api.ts';
import { drillSchema, hostSchema } from '../host.ts';
import {
  automationSchema,
  cordonRequestSchema,
  cordonResultSchema,
  pauseRequestSchema,
  releaseRequestSchema,
  targetSchema,
} from '../maintenance.ts';
import { breakerStatusSchema } from '../overview.ts';
import { adoptionSchema, adoptRequestSchema, restoreStatusSchema, unconfirmedSchema } from '../restore.ts';
import { sliceSchema, teardownSchema } from '../scale-group.ts';
import { route } from './route.ts';

const chipQuery = z.strictObject({ chip: z.coerce.number().int().min(0).optional() });

/** The operator's controls over hosts and automation. */
export const operatorRoutes = {
  injectFault: route('POST', '/hosts/:name/faults', {
    summary: 'Start a drill: treat a chip as failed',
    access: 'admin',
    body: drillSchema,
    response: hostSchema,
  }),
  clearFaults: route('DELETE', '/hosts/:name/faults', {
    summary: "End a host's drills, or one chip's",
    access: 'admin',
    query: chipQuery,
    response: hostSchema,
  }),
  releaseHost: route('POST', '/hosts/:name/release', {
    summary: "Lift a host's quarantine and its chips' latches, or one chip's",
    access: 'admin',
    query: chipQuery,
    response: hostSchema,
  }),
  releaseHosts: route('POST', '/release', {
    summary: 'Release many hosts, or what one fault code has left on them',
    access: 'admin',
    query: applyQuerySchema,
    body: releaseRequestSchema,
    response: z.object({ hosts: z.array(z.string()).describe('Those that had something to release') }),
  }),
  setHostSsh: route('POST', '/hosts/:name/ssh', {
    summary: 'Note how a host is reached over SSH',
    access: 'admin',
    body: z.strictObject({ destination: z.string().regex(/^[-\w.@:%[\]]{1,320}$/, 'must be [USER@]HOST[:PORT]') }),
    response: hostSchema,
  }),
  getCoordinator: route('GET', '/coordinator', {
    summary: 'Where other machines reach the coordinator',
    access: 'admin',
    response: z.object({ advertisedUrl: z.string() }),
  }),
  cordon: route('POST', '/cordon', {
    summary: 'Keep new work off hosts or chips, or drain them',
    access: 'admin',
    query: applyQuerySchema,
    body: cordonRequestSchema,
    response: cordonResultSchema,
  }),
  uncordon: route('POST', '/uncordon', {
    summary: 'End cordons and drains',
    access: 'admin',
    query: applyQuerySchema,
    body: targetSchema,
    response: z.object({ hosts: z.array(z.string()).describe('Those that had one') }),
  }),
  getAutomation: route('GET', '/automation', {
    summary: 'Whether Muster acts on what it sees',
    access: 'viewer',
    response: automationSchema,
  }),
  pauseAutomation: route('POST', '/automation/pause', {
    summary: 'Withhold all that nobody asked for: recoveries, drains, repairs',
    access: 'admin',
    body: z.preprocess((body) => body ?? {}, pauseRequestSchema),
    response: automationSchema,
  }),
  resumeAutomation: route('POST', '/automation/resume', {
    summary: 'End a pause',
    access: 'admin',
    response: automationSchema,
  }),
  tearDown: route('POST', '/teardown', {
    summary: 'Delete every scale group and every slice',
    access: 'admin',
    query: applyQuerySchema,
    response: teardownSchema,
  }),
  forgetSlice: route('POST', '/slices/:name/forget', {
    summary: 'Take a slice that its provider cannot be asked about for gone',
    access: 'admin',
    response: sliceSchema,
  }),
  getBreaker: route('GET', '/breaker', {
    summary: 'Whether work is kept in place, as many hosts fell silent or failed together',
    access: 'viewer',
    response: breakerStatusSchema,
  }),
  resetBreaker: route('POST', '/breaker/reset', {
    summary: 'Confirm that the hosts behind the breaker are really down or faulty',
    access: 'admin',
    response: breakerStatusSchema,
  }),
  restoreStatus: route('GET', '/restore', {
    summary: 'What is held after a restore, and the pods that the database did not know',
    access: 'admin',
    response: restoreStatusSchema,
  }),
  listUnconfirmed: route('GET', '/restore/unconfirmed', {
    summary: 'The tokens and hosts that may have been revoked or deleted since the backup',
    access: 'admin',
    response: unconfirmedSchema,
  }),
  confirm: route('POST', '/restore/confirm', {
    summary: 'Let tokens and hosts from a backup work again; answers with those that are left',
    access: 'admin',
    body: unconfirmedSchema,
    response: unconfirmedSchema,
  }),
  adopt: route('POST', '/restore/adopt', {
    summary: 'Let what is held go on, with the pods that were found',
    access: 'admin',
    body: adoptRequestSchema,
    response: adoptionSchema,
  }),
};
