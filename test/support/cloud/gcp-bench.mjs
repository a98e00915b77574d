// The real Google provider on a loopback cloud.
import { randomUUID } from 'node:crypto';
import { cloudName, gcpSettingsSchema, nameSuffix, parse, sliceTemplateSchema, systemClock } from '@muster/model';
import { GcpProvider } from '@muster/providers';
import { expect, onTestFinished } from 'vitest';
import { LoopbackCloud, PROJECT, TOKEN } from './loopback-cloud.mjs';

export const ZONE = 'us-central2-b';
export const TPU = { acceleratorVariant: 'v5litepod-8', gcp: { runtimeVersion: 'tpu-ubuntu2204-base' } };
export const VM = { acceleratorType: 'cpu', numVms: 1, gcp: { mode: 'vm', machineType: 'n2-standard-4' } };
export const WORKER = { coordinatorUrl: 'https://coordinator:10000', joinToken: 'token', agentSums: { x64: '0' } };

/** `template` as a manifest has it. */
export function sliceConfig(template = TPU, fields = {}) {
  const id = cloudName('test', nameSuffix(Date.now(), Math.random));
  return {
    ...parse(sliceTemplateSchema, template),
    id,
    requestId: randomUUID(),
    zone: ZONE,
    scaleGroup: '',
    ...fields,
  };
}

export function gcpProviderOn(cloud, { settings, ...options } = {}) {
  return new GcpProvider({
    settings: parse(gcpSettingsSchema, { project: PROJECT, endpoints: cloud.endpoints, ...settings }),
    labelPrefix: 'muster',
    random: Math.random,
    tokenSource: async () => ({ token: TOKEN, expiresAt: Infinity }),
    ...options,
  });
}

/** Over real HTTP. The provider's pauses are noted in `waits` and cut short, so that retries take no time. */
export async function startGcp(options) {
  const cloud = await new LoopbackCloud().listen();
  const waits = [];
  const after = (delayMs, callback) => {
    if (delayMs > 100_000) return systemClock.after(delayMs, callback);
    waits.push(delayMs);
    return systemClock.after(5, callback);
  };
  const clock = { now: Date.now, after };
  const provider = gcpProviderOn(cloud, { clock, ...options });
  onTestFinished(async () => {
    await provider.shutdown();
    cloud.close();
    expect(cloud.violations).toEqual([]);
  });
  return { cloud, provider, waits, clock };
}

/** Waits until the provider calls the slice that, and returns its status. */
export async function reaches(slice, state) {
  await expect.poll(async () => (await slice.describe()).state, { timeout: 20_000 }).toBe(state);
  return slice.describe();
}
