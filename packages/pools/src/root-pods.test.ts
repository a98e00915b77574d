import { applyManifests } from '@muster/api';
import { expect, it } from 'vitest';
import { claim, fixedPool, PoolRig } from '../../../test/support/rigs/pool-rig.mjs';

const OPERATOR = { unprivileged: true } as const;

/** Each host has room for one of the admin's pods. Those named `root` have an agent that was started by hand. */
async function start(...hosts: string[]) {
  const rig = await PoolRig.start(hosts);
  for (const name of hosts) {
    rig.agents[name].facts.defaultsToRoot = name === 'root';
    rig.agents[name].connect();
  }
  await rig.pass();
  const poolWith = (template = {}) =>
    fixedPool(hosts.length, { template: { chips: rig.agents[hosts[0]!].chips.length, preload: true, ...template } });
  const as = (submitter: object, manifest: object) => rig.request(applyManifests([manifest as never], submitter));
  const hostsOf = (name: string) => rig.claim(name).pods.map(({ host }: { host: string }) => host);
  return { rig, poolWith, as, hostsOf };
}

it("an operator gets an admin's pods only where they are not root, and the others stay for an admin", async () => {
  const { rig, poolWith, as, hostsOf } = await start('root', 'plain');
  await rig.apply(poolWith());
  const names = rig.liveNames();
  await as(OPERATOR, claim('theirs', 2, { env: { BASH_ENV: '/tmp/mine' } }));
  await rig.pass(5000);
  expect([hostsOf('theirs'), rig.liveNames()]).toEqual([['plain'], names]);
  expect(rig.claim('theirs')).toMatchObject({ phase: 'Blocked', reason: expect.stringContaining('--users root') });
  await rig.apply(claim('ours'));
  expect(hostsOf('ours')).toEqual(['root']);
  await expect(as(OPERATOR, claim('ours', 1, { env: { A: 'b' } }))).rejects.toThrow('run as root');
});

it.for<[string, object, object]>([
  ['may name root', {}, { ...OPERATOR, mayNameRoot: true }],
  ["claims an operator's pool", OPERATOR, OPERATOR],
])('an operator who %s is served', async ([, owner, claimant]) => {
  const { poolWith, as, hostsOf } = await start('root');
  await as(owner, poolWith());
  await as(claimant, claim('c'));
  expect(hostsOf('c')).toEqual(['root']);
});

it('a claim that was there before a pool that names root gets none of its pods', async () => {
  const { rig, poolWith, as, hostsOf } = await start('plain');
  await as(OPERATOR, claim('c'));
  await rig.apply(poolWith({ user: 'root' }));
  await rig.pass(5000);
  expect(hostsOf('c')).toEqual([]);
});

it('a root pod is still refused once an operator has edited its pool', async () => {
  const { rig, poolWith, as } = await start('root');
  await rig.apply(poolWith());
  const [old] = rig.liveNames();
  await Promise.all([as(OPERATOR, poolWith({ command: ['other'] })), as(OPERATOR, claim('c'))]);
  await rig.pass(5000);
  expect(rig.held('c')).toEqual([expect.not.stringMatching(old)]);
});
