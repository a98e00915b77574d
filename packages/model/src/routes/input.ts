import * as z from 'zod';
import { nameSchema } from '../common.ts';
import { secretSchema, secretValueSchema, uploadListSchema, uploadParamsSchema, uploadSchema } from '../inputs.ts';
import { route } from './route.ts';

/** What pods are given: uploads and secrets. */
export const inputRoutes = {
  listUploads: route('GET', '/namespaces/:namespace/uploads', {
    summary: "List a namespace's uploads, with its quota",
    access: 'operator',
    params: z.object({ namespace: nameSchema }),
    response: uploadListSchema,
  }),
  deleteUpload: route('DELETE', '/namespaces/:namespace/uploads/:hash', {
    summary: 'Delete an upload that nothing uses',
    access: 'operator',
    params: uploadParamsSchema,
    response: uploadSchema,
  }),
  getUpload: route('GET', '/namespaces/:namespace/uploads/:hash', {
    summary: 'How much of an upload has arrived',
    access: 'operator',
    params: uploadParamsSchema,
    response: uploadSchema,
  }),
  completeUpload: route('POST', '/namespaces/:namespace/uploads/:hash/complete', {
    summary: 'Check the parts of an upload, and keep it',
    access: 'operator',
    params: uploadParamsSchema,
    response: uploadSchema,
  }),
  listSecrets: route('GET', '/namespaces/:namespace/secrets', {
    summary: 'List secrets, without their values',
    access: 'viewer',
    response: z.object({ items: z.array(secretSchema) }),
  }),
  setSecret: route('PUT', '/namespaces/:namespace/secrets/:name', {
    summary: 'Create or change a secret',
    access: 'operator',
    params: z.object({ namespace: nameSchema, name: nameSchema }),
    body: z.strictObject({ value: secretValueSchema }),
    response: secretSchema,
  }),
  deleteSecret: route('DELETE', '/namespaces/:namespace/secrets/:name', {
    summary: 'Delete a secret that nothing uses',
    access: 'operator',
    response: secretSchema,
  }),
};
