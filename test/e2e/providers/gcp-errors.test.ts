import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InfraError, QuotaExhausted, Unavailable } from '@muster/model';
import { describe, expect, it, onTestFinished } from 'vitest';
import { gcpProviderOn, reaches, sliceConfig, startGcp, TPU, VM, ZONE } from '../../support/cloud/gcp-bench.mjs';
import { failure, TOKEN } from '../../support/cloud/loopback-cloud.mjs';

const because = (reason) => ({ errors: [{ reason }] });
const REGION_QUOTA =
  "Quota limit 'TPUV6EPreemptiblePerProjectPerRegionForTPUAPI' has been exceeded. Limit: 0 in region us-east5.";

/** One GET, of a VM that does not exist. */
const readVm = (provider) => provider.slice({ id: 'absent', zone: ZONE, kind: 'vm', operation: null }).describe();

describe('a refused create', () => {
  it.each([
    [TPU, failure(429, REGION_QUOTA, { status: 'RESOURCE_EXHAUSTED' }), 'region'],
    [TPU, failure(429, 'Quota limit has been exceeded. Limit: 8 in zone us-central2-b.'), 'zone'],
    [TPU, failure(403, 'Location us-central2-b is not found or access is unauthorized.'), 'zone'],
    [VM, failure(403, "Quota 'CPUS' exceeded.", because('quotaExceeded')), 'region'],
    [
      VM,
      failure(403, "Quota 'CPUS_ALL_REGIONS' exceeded. Limit: 32.0 globally.", because('quotaExceeded')),
      'everywhere',
    ],
  ])('is a quota error, and is not retried (%#)', async (template, answer, reach) => {
    const { provider, cloud } = await startGcp();
    cloud.intercept(/POST/, answer);
    const error = await provider.createSlice(sliceConfig(template)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(QuotaExhausted);
    expect(error).toMatchObject({ reach, message: expect.stringContaining(answer.body.error.message) });
    expect(cloud.creates).toHaveLength(1);
  });

  it.each([400, 403])('is not retried after a plain %i', async (status) => {
    const { provider, cloud } = await startGcp();
    cloud.intercept(/POST/, failure(status, "Permission 'tpu.nodes.create' denied"));
    const error = await provider.createSlice(sliceConfig()).catch((thrown) => thrown);
    expect([error.constructor, cloud.creates.length]).toEqual([InfraError, 1]);
  });

  it.each([
    [TPU, { code: 8, message: 'There is no more capacity in the zone "us-central2-b"' }, 'capacity', 'zone'],
    [TPU, { code: 9, message: 'Insufficient reserved capacity' }, 'capacity', 'zone'],
    [TPU, { code: 3, message: 'The node is in state PREEMPTED' }, 'mishap', 'zone'],
    [TPU, { code: 13, message: 'An internal error has occurred' }, 'mishap', 'zone'],
    [{ ...TPU, gcp: { ...TPU.gcp, queued: true } }, { code: 8, message: REGION_QUOTA }, 'capacity', 'region'],
    [VM, { code: 'ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS', message: 'None left' }, 'capacity', 'zone'],
    [VM, { code: 'QUOTA_EXCEEDED', message: "Quota 'CPUS' exceeded" }, 'capacity', 'region'],
    [VM, { code: 'UNSUPPORTED_OPERATION', message: 'Preempted' }, 'mishap', 'zone'],
  ])('may show only later (%#)', async (template, error, cause, reach) => {
    const { provider, cloud } = await startGcp();
    cloud.operationErrors.set(ZONE, error);
    const { refusal } = await reaches(await provider.createSlice(sliceConfig(template)), 'FAILED');
    expect(refusal).toEqual({ cause, reach, message: expect.stringContaining(error.message) });
  });

  it('is not taken for a loss while its operation runs', async () => {
    const { provider, cloud } = await startGcp();
    cloud.createMs = Infinity;
    const slice = await provider.createSlice(sliceConfig());
    cloud.nodes.clear();
    expect(await slice.describe()).toMatchObject({ state: 'CREATING', gone: false });
  });
});

describe('retries', () => {
  it.each([
    ['a 503 from a proxy', { status: 503, body: '<html>Bad gateway</html>' }],
    ['a reset connection', null],
    ['a request rate', failure(403, 'Rate Limit Exceeded', because('rateLimitExceeded'))],
    ['a limit per minute', failure(429, "Quota exceeded for limit 'Create requests per minute'")],
  ])('give up on %s after five tries with the same ids', async (_name, answer) => {
    const { provider, cloud, waits } = await startGcp({ random: () => 0 });
    cloud.intercept(/POST/, answer);
    await expect(provider.createSlice(sliceConfig(VM))).rejects.toBeInstanceOf(Unavailable);
    expect(cloud.creates).toEqual(Array(5).fill(cloud.creates[0]));
    expect(waits).toEqual([1000, 2000, 4000, 8000]);
  });

  it('honour Retry-After, and take a 429 on a read for a rate', async () => {
    const { provider, cloud, waits } = await startGcp();
    cloud.intercept(/GET/, { ...failure(429, 'Slow down'), headers: { 'retry-after': '42' } }, 1);
    expect(await readVm(provider)).toMatchObject({ gone: true });
    expect(waits).toEqual([42_000]);
  });

  it('adopt what a try whose answer was lost had made', async () => {
    const { provider, cloud } = await startGcp();
    cloud.intercept(/POST/, (_call, proceed) => proceed() && null, 1);
    const slice = await provider.createSlice(sliceConfig());
    expect([cloud.creates.length, cloud.resources]).toEqual([2, [slice.id]]);
  });
});

describe('tokens', () => {
  it('are renewed once after a 401, and five minutes before they expire', async () => {
    const given = [];
    const tokenSource = async () => {
      const lifeMs = given.length === 1 ? 299_000 : 3_600_000;
      given.push(given.length === 0 ? 'stale' : TOKEN);
      return { token: given.at(-1), expiresAt: Date.now() + lifeMs };
    };
    const { provider, cloud } = await startGcp({ tokenSource });
    for (let call = 0; call < 3; call++) await readVm(provider);
    expect(given).toHaveLength(3);
    cloud.tokens.clear();
    await expect(readVm(provider)).rejects.toThrow('HTTP 401');
    expect(given).toHaveLength(4);
  });

  it('are those of the account to impersonate', async () => {
    const account = 'muster-coordinator@test-project.iam.gserviceaccount.com';
    const { provider, cloud } = await startGcp({ settings: { impersonateServiceAccount: account } });
    await Promise.all([readVm(provider), readVm(provider)]);
    expect(cloud.calls.map(({ token }) => token)).toEqual([TOKEN, `token of ${account}`, `token of ${account}`]);
  });

  it("come from a credentials file through Google's library", async () => {
    const { cloud, clock } = await startGcp();
    const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const credentials = {
      type: 'external_account',
      audience: 'test',
      subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
      token_url: `${cloud.url}/token`,
      credential_source: { file: join(dir, 'subject') },
    };
    writeFileSync(join(dir, 'subject'), 'subject');
    writeFileSync(join(dir, 'key.json'), JSON.stringify(credentials));
    const headers = { 'content-type': 'application/json' };
    cloud.intercept(/POST \/token/, { status: 200, headers, body: { access_token: TOKEN, expires_in: 3600 } });
    const settings = { credentialsFile: join(dir, 'key.json') };
    const provider = gcpProviderOn(cloud, { clock, settings, tokenSource: undefined });
    expect(await readVm(provider)).toMatchObject({ gone: true });
  });
});
