import { systemClock } from '@muster/model';
import { describe, expect, it, onTestFinished } from 'vitest';
import { gcpProviderOn, sliceConfig, TPU, VM, ZONE } from '../../../../test/support/cloud/gcp-bench.mjs';
import { LoopbackCloud } from '../../../../test/support/cloud/loopback-cloud.mjs';

const ACCOUNT = 'worker@test-project.iam.gserviceaccount.com';
const scopes = (...names: string[]) => names.map((name) => `https://www.googleapis.com/auth/${name}`);

function start(settings = {}) {
  const cloud = new LoopbackCloud();
  onTestFinished(() => cloud.close());
  return { cloud, provider: gcpProviderOn(cloud, { clock: systemClock, fetch: cloud.fetch, settings }) };
}

async function requestFor(template, serviceAccount: string | undefined) {
  const { cloud, provider } = start();
  await provider.createSlice(sliceConfig({ ...template, gcp: { ...template.gcp, serviceAccount } }));
  return cloud.creates[0].body;
}

describe('the service account', () => {
  it.each([
    [undefined, [{ email: 'default', scopes: scopes('devstorage.read_write', 'logging.write', 'monitoring.write') }]],
    ['default', [{ email: 'default', scopes: scopes('cloud-platform') }]],
    [ACCOUNT, [{ email: ACCOUNT, scopes: scopes('cloud-platform') }]],
    ['none', []],
  ])('of a VM, given %s', async (given, accounts) => {
    expect((await requestFor(VM, given)).serviceAccounts).toEqual(accounts);
  });

  it.each([
    [undefined, undefined],
    ['default', { scope: scopes('cloud-platform') }],
    [ACCOUNT, { email: ACCOUNT, scope: scopes('cloud-platform') }],
  ])('of a TPU, given %s', async (given, account) => {
    expect((await requestFor(TPU, given)).serviceAccount).toEqual(account);
  });

  it('of a TPU cannot be none', async () => {
    await expect(requestFor(TPU, 'none')).rejects.toThrow('always has an account');
  });
});

it('a worker is reached in the project that its slice was made in', async () => {
  const origin = { project: 'former-project', labelPrefix: 'muster' };
  const { words } = await start().provider.remote({ id: 's', origin, zone: ZONE, kind: 'vm', index: 0 });
  expect(words).toContain('--project=former-project');
});

it.each([
  ['vm', false, 'gcloud compute ssh muster@s'],
  ['tpuNode', false, 'gcloud alpha compute tpus tpu-vm ssh muster@s'],
  ['queuedTpu', true, 'gcloud alpha compute tpus tpu-vm ssh s'],
])('with IAP, a %s (OS Login: %s) is reached through the tunnel', async (kind, osLogin, command) => {
  const { provider } = start({ ssh: { iap: true, osLogin } });
  const worker = { id: 's-worker-0', internalAddress: '192.0.2.1', externalAddress: null };
  const { words } = await provider.remote({ id: 's', zone: ZONE, kind, index: 0, worker });
  expect(words.join(' ')).toMatch(RegExp(`^${command} .* --tunnel-through-iap `));
});
