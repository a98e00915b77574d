import * as z from 'zod';
import { sshLoginSchema, sshUserSchema } from './slice-template.ts';

export const GCP_METADATA_URL = 'http://metadata.google.internal';

const baseUrlSchema = z.url({ protocol: /^https?$/ }).overwrite((url) => url.replace(/\/+$/, ''));

export const gcpSettingsSchema = z.strictObject({
  project: z.string().regex(/^[a-z][-a-z0-9.:]{0,126}[a-z0-9]$/, 'must be a project id, such as my-project'),
  credentialsFile: z.string().optional().describe("Without this or accessTokenFile, Google's default credentials"),
  accessTokenFile: z.string().optional().describe('Holds a bearer token that something else keeps fresh'),
  impersonateServiceAccount: z.string().optional().describe('The account that API calls are made as'),
  imageMirror: z
    .union([z.string().regex(/^[a-z][-a-z0-9]*$/), z.literal(false)], 'must be the name of a repository, or false')
    .default('ghcr-mirror')
    .describe('The Artifact Registry remote repository that stands in for ghcr.io'),
  ssh: sshLoginSchema
    .extend({
      osLogin: z.boolean().default(false).describe('New machines admit only keys in OS Login profiles'),
      iap: z.boolean().default(false).describe('Reach machines through Identity-Aware Proxy'),
      osLoginUser: sshUserSchema.optional().describe('Saves looking it up in the profile'),
      account: z.string().optional().describe("The caller's email address, if its credentials do not give it"),
      impersonateServiceAccount: z.string().optional().describe('The account that logs in'),
    })
    .prefault({}),
  coordinator: z
    .strictObject({ port: z.int().min(1).max(65_535).default(7420), tls: z.boolean().default(true) })
    .prefault({})
    .describe('How it listens on its own VM, for `muster tunnel`'),
  endpoints: z
    .strictObject({
      tpu: baseUrlSchema.default('https://tpu.googleapis.com'),
      compute: baseUrlSchema.default('https://compute.googleapis.com'),
      iamCredentials: baseUrlSchema.default('https://iamcredentials.googleapis.com'),
      osLogin: baseUrlSchema.default('https://oslogin.googleapis.com'),
      metadata: baseUrlSchema.default(GCP_METADATA_URL).describe('As workers reach it'),
    })
    .prefault({}),
});
export type GcpSettings = z.infer<typeof gcpSettingsSchema>;

/** The file that `muster serve --providers` names. */
export const providerSettingsSchema = z.strictObject({
  labelPrefix: z
    .string()
    .regex(/^[a-z][-a-z0-9_]{0,50}$/, 'must be up to 51 lower-case letters, digits, "-" or "_", starting with a letter')
    .default('muster')
    .describe('Clusters that share a project need different ones'),
  inventorySeconds: z.number().min(0.1).max(86_400).default(300).describe('Between searches for forgotten slices'),
  gcp: gcpSettingsSchema.optional(),
});
export type ProviderSettings = z.infer<typeof providerSettingsSchema>;

/** The names of the labels on a provider's machines. */
export function cloudLabelsOf(prefix: string): Record<'managed' | 'scaleGroup' | 'sliceId' | 'coordinator', string> {
  return {
    managed: `${prefix}-managed`,
    scaleGroup: `${prefix}-scale-group`,
    sliceId: `${prefix}-slice-id`,
    coordinator: `${prefix}-coordinator`,
  };
}

/** New machines fetch the agent from here, with `/x64` or `/arm64` added. */
export const AGENT_BINARIES_PATH = '/api/v1/agent-binaries';
