import { describe, expect, it } from 'vitest';
import { Rig } from '../../../test/support/rigs/rig.mjs';

const facts = { peerPort: { port: 7463, key: 'k'.repeat(43) } };
const ordersOf = (agent) => agent.received.findLast(({ type }) => type === 'lease');
const witnessesOf = (rig, name) => ordersOf(rig.agents[name]).term.witnesses.map(({ host }) => host);

async function takeTerms(rig) {
  for (let round = 0; round < 3; round++) {
    for (const agent of Object.values(rig.agents))
      agent.send({ type: 'termTaken', term: ordersOf(agent).term?.id, unreachable: [] });
    await rig.pass();
  }
}

/** A job runs on the first host. */
async function start(names, racks = {}) {
  const optionsOf = (name) => ({ facts, labels: racks[name] ? { rack: racks[name] } : {} });
  const rig = await Rig.start({ [names[0]]: optionsOf(names[0]) });
  await rig.submit('train');
  for (const name of names.slice(1)) await rig.addHost(name, optionsOf(name));
  await takeTerms(rig);
  return rig;
}

async function release(rig, ...names) {
  for (const name of names)
    for (const term of ordersOf(rig.agents[name]).release) rig.agents[name].send({ type: 'termReleased', term });
  await rig.pass();
}

describe('witnesses', () => {
  it("are in other racks than their host's and each other's, where there are such", async () => {
    const racks = { a: '1', b: '1', c: '1', d: '2', e: '2', f: '3', g: '4' };
    const rig = await start(Object.keys(racks), racks);
    for (const name of Object.keys(racks)) {
      const theirs = witnessesOf(rig, name).map((witness) => racks[witness]);
      expect(new Set([racks[name], ...theirs]).size, name).toBe(4);
    }
  });

  it('share the load in a larger fleet, and are replaced when lost', async () => {
    const rig = await start(Array.from({ length: 150 }, (_, index) => `h${index}`));
    const loads = Object.values(rig.agents).map((agent) => ordersOf(agent).vouchFor.length);
    expect(Math.max(...loads)).toBeLessThan(25);
    const [lost] = witnessesOf(rig, 'h7');
    rig.agents[lost].goSilent();
    await rig.pass(11_000);
    expect(witnessesOf(rig, 'h7')).toHaveLength(3);
    expect(witnessesOf(rig, 'h7')).not.toContain(lost);
  });
});

describe("a lost host's rank", () => {
  it('is replaced only once too few witnesses are left to vouch for it, and then stays frozen', async () => {
    const rig = await start(['a', 'b', 'c', 'd']);
    const [old] = rig.agents.a.pods.keys();
    const { id } = ordersOf(rig.agents.a).term;
    rig.agents.a.goSilent();
    await rig.pass(60_000);
    expect(ordersOf(rig.agents.b).vouchFor.map(({ term }) => term)).not.toContain(id);
    await release(rig, 'b');
    expect(rig.job('train')).toMatchObject({ attempt: 1, reason: expect.stringContaining('the lease from c, d') });
    await release(rig, 'c');
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });

    rig.agents.a.diesOn = [];
    rig.agents.a.connect();
    await rig.pass();
    expect(ordersOf(rig.agents.a).stayFrozen).toEqual([old]);
    expect(ordersOf(rig.agents.a).term.id).not.toBe(id);
  });

  it('waits for the witnesses of an earlier term too, if the host may not have heard of the next', async () => {
    const rig = await start(['a', 'b']);
    await rig.addHost('c', { facts });
    expect(witnessesOf(rig, 'a')).toEqual(['b', 'c']);
    rig.agents.a.goSilent();
    await rig.pass(11_000);
    expect(ordersOf(rig.agents.b).release).toHaveLength(2);
    rig.agents.b.send({ type: 'termReleased', term: ordersOf(rig.agents.c).release[0] });
    await release(rig, 'c');
    expect(rig.job('train').attempt).toBe(1);
    await release(rig, 'b');
    expect(rig.job('train').attempt).toBe(2);
  });

  it('waits out the lease of a witness that was removed', async () => {
    const rig = await start(['a', 'b', 'c']);
    rig.agents.a.goSilent();
    rig.agents.b.goSilent();
    await rig.pass(11_000);
    await release(rig, 'c');
    await rig.delete('Host', 'b');
    await rig.pass(9900);
    expect(rig.job('train').attempt).toBe(1);
    await rig.pass(200);
    expect(rig.hostsOf('train')).toEqual(['c']);
  });

  it('waits for a person if the host was alone in its fleet', async () => {
    const rig = await start(['a']);
    rig.agents.a.goSilent();
    await rig.pass(11_000);
    await rig.addHost('b', { facts });
    await rig.pass(60_000);
    expect(rig.job('train').reason).toContain('no other host for a witness; if a is off, run "muster delete host a"');
    await rig.delete('Host', 'a');
    await rig.pass(10_100);
    expect(rig.hostsOf('train')).toEqual(['b']);
  });

  it('waits for a person if its agent could not freeze it', async () => {
    const rig = await Rig.start({ a: { facts: { agentLevel: undefined } } });
    await rig.submit('train');
    await rig.addHost('b');
    rig.agents.a.goSilent();
    await rig.pass(60_000);
    expect(rig.job('train')).toMatchObject({ attempt: 1, reason: expect.stringContaining('nothing to freeze it') });
  });
});

it('leaves no pod behind on a host that is heard, until its agent says that the kill arrived', async () => {
  const rig = await start(['a', 'b']);
  const { a } = rig.agents;
  const [id] = a.pods.keys();
  const send = a.send.bind(a);
  a.diesOn = [];
  a.send = (message) => message.type !== 'killed' && send(message);
  await rig.drill('a', 0);
  await rig.pass(120_000);
  expect(rig.job('train').attempt).toBe(1);
  send({ type: 'killed', id });
  await rig.pass();
  expect(rig.hostsOf('train')).toEqual(['b']);
});

it('spends no retry on a crash that follows a freeze of one of its hosts', async () => {
  const rig = await Rig.start(['a', 'b']);
  await rig.submit('train', { replicas: 2 });
  rig.agents[rig.hostsOf('train')[1]].send({ type: 'leaseLapsed' });
  await rig.pass(2000);
  await rig.exit('train', 0, 1);
  await rig.pass(5000);
  expect(rig.job('train')).toMatchObject({ attempt: 2, retriesLeft: 3 });

  await rig.pass(120_000);
  await rig.exit('train', 0, 1);
  await rig.pass(5000);
  expect(rig.job('train').retriesLeft).toBe(2);
});
