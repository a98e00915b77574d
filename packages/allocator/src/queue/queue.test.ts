import { applyManifests, askCapacity, askWhy, cordon } from '@muster/api';
import { cordonRequestSchema, manifestSchema, parse } from '@muster/model';
import { describe, expect, it, vi } from 'vitest';
import { job, manifest, Rig } from '../../../../test/support/rigs/rig.mjs';

const on = (host) => ({ hostSelector: { 'muster.dev/host': host } });
const running = (rig) =>
  rig.list('Job').flatMap(({ metadata, status }) => (status.phase === 'Running' ? [metadata.name] : []));
const preempted = (rig) =>
  rig
    .list('Incident')
    .flatMap(({ spec, status }) => (status.faults[0].reason === 'Preempted' ? [spec.job] : []))
    .sort();
const why = (rig, name) => rig.plane.engine.dryRun(askWhy({ kind: 'Job', namespace: 'default', name }));

describe('preemption', () => {
  it('gives the victim its grace, starts the new job after it, and later runs the victim again for free', async () => {
    const rig = await Rig.start(['a']);
    await rig.submit('low', { recovery: { retries: 0, graceSeconds: 10 } });
    rig.agents.a.diesOn = ['SIGKILL'];
    await rig.submit('high', { priority: 1 });
    await rig.pass(9000);
    expect(rig.agents.a.orders('stop').map(({ signal }) => signal)).toEqual(['SIGTERM']);
    expect(rig.job('high')).toMatchObject({ phase: 'Pending', victims: ['job low'] });
    expect(rig.job('low').reason).toBe('Preempted: it gave way to job high, which has priority 1');
    await rig.pass(2000);
    rig.agents.a.connect();
    await rig.pass();
    expect(running(rig)).toEqual(['high']);
    await rig.exit('high', 0, 0);
    expect(rig.job('low')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 0 });
  });

  it('takes one gang rather than several small jobs, and the lowest priority before the fewest', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('gang', { replicas: 2, priority: 1 });
    await rig.pass(60_000);
    await rig.apply(job('c1', { priority: 1 }), job('d1', { priority: 1 }));
    const victims = (spec) => rig.plane.engine.dryRun(applyManifests([job('high', spec)]))[0].resource.status.victims;
    expect(victims({ replicas: 2, priority: 5 })).toEqual(['job gang']);
    await rig.apply(job('c1', { priority: 0 }), job('d1', { priority: 0 }));
    expect(victims({ replicas: 2, priority: 5 }).sort()).toEqual(['job c1', 'job d1']);
    expect(preempted(rig)).toEqual([]);
  });

  it('takes the fewest on a host, and of equals the one that has run least', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('old', { chips: 4, ...on('a') });
    await rig.pass(60_000);
    await rig.submit('young', { chips: 4, ...on('b') });
    for (const [index, host] of 'aaaabbbb'.split('').entries())
      await rig.submit(`one-${index}`, { chips: 1, ...on(host) });
    await rig.submit('high', { chips: 4, priority: 1 });
    expect(preempted(rig)).toEqual(['young']);
  });

  it('does not stop a gang many times its size to save one victim', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd', 'e', 'f', 'g']);
    await rig.apply(job('gang', { replicas: 6 }), job('x', { chips: 4 }), job('y', { chips: 4 }));
    await rig.submit('high', { priority: 1 });
    expect(preempted(rig)).toEqual(['x', 'y']);
  });

  it('clears a domain for each block', async () => {
    const hosts = ['a', 'b', 'c', 'd', 'e', 'f'].map((name, index) => [name, { labels: { rack: `r${index >> 1}` } }]);
    const rig = await Rig.start(Object.fromEntries(hosts));
    await rig.apply(...['a', 'c', 'd', 'e'].map((host) => job(`${host}1`, on(host))));
    const template = { command: ['train'], chips: 8 };
    const topology = { domain: 'rack', blockReplicas: 2 };
    await rig.apply(manifest('Job', 'train', { replicas: 4, priority: 1, topology, template }));
    expect([preempted(rig), rig.hostsOf('train').sort().join('')]).toEqual([['a1', 'e1'], 'abef']);
  });

  it('stops nobody when that would not be enough, or when room is about to be free', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.apply(job('low'), job('peer', { priority: 1 }), job('once', { recovery: { restart: 'never' } }));
    await rig.submit('big', { replicas: 2, priority: 1 });
    await rig.delete('Job', 'big');
    for (const agent of Object.values(rig.agents)) agent.diesOn = ['SIGKILL'];
    await rig.delete('Job', 'peer');
    await rig.submit('high', { priority: 1 });
    await rig.pass(32_000);
    expect([preempted(rig), running(rig)]).toEqual([[], ['high', 'low', 'once']]);
  });

  it('lets two jobs share what one victim frees', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(job('low-1'), job('low-2'));
    await rig.apply(job('x', { chips: 4, priority: 1 }), job('y', { chips: 4, priority: 1 }));
    expect(preempted(rig)).toHaveLength(1);
    expect(rig.hostsOf('x')).toEqual(rig.hostsOf('y'));
  });

  it('clears one rack for a gang that needs one, and acts on a raised priority', async () => {
    const hosts = Object.fromEntries(
      ['a', 'b', 'c', 'd'].map((name, index) => [name, { labels: { rack: `r${index >> 1}` } }]),
    );
    const rig = await Rig.start(hosts);
    await rig.apply(job('a1', on('a')), job('b1', on('b')), job('c1', on('c')));
    const spec = { replicas: 2, topology: { domain: 'rack' }, template: { command: ['train'], chips: 8 } };
    await rig.apply(manifest('Job', 'train', spec));
    await rig.apply(manifest('Job', 'train', { ...spec, priority: 1 }));
    expect([preempted(rig), rig.hostsOf('train').sort()]).toEqual([['c1'], ['c', 'd']]);
  });
});

describe('the queue', () => {
  it('gives freed room to a recovering job before an older one of its priority', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.submit('grant', on('a'));
    await rig.submit('older', on('a'));
    await rig.submit('train');
    await rig.pass(6000);
    await rig.drill('b', 0);
    await rig.exit('grant', 0, 0);
    expect(running(rig)).toEqual(['train']);
  });

  it('keeps its order when a host opens in the very pass that brings a new job', async () => {
    const rig = await Rig.start(['a']);
    await rig.request(cordon(parse(cordonRequestSchema, { hosts: ['a'], ttlSeconds: 1 })));
    await rig.submit('earlier');
    vi.setSystemTime(Date.now() + 1000);
    rig.plane.engine.reconsider('a');
    await rig.submit('later');
    expect(running(rig)).toEqual(['earlier']);
  });

  it('gives small jobs the room of a spare at once, also behind a gang that holds a reservation', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('train', { replicas: 2, spares: 2, recovery: { restart: 'pod' } });
    await rig.submit('big', { replicas: 2, ...on('a'), chips: 4 });
    await rig.pass(6000);
    await rig.apply(...['w', 'x', 'y', 'z'].map((name) => job(name, { chips: 4 })));
    expect(running(rig)).toEqual(['train', 'w', 'x', 'y', 'z']);
  });

  it('looks again at jobs far back less often, but gives them room at once', async () => {
    const rig = await Rig.start(Array.from({ length: 50 }, (_, index) => `h${index}`));
    await rig.submit('grant', { replicas: 50 });
    await rig.apply(...Array.from({ length: 30 }, (_, index) => job(`big-${index}`, { replicas: 60 + index })));
    await rig.submit('last');
    await rig.addHost('small', { chips: 1 });
    await rig.pass(1100);
    const knowsOfIt = (name) => rig.job(name).reason.includes('1 host with too few chips');
    expect(['big-0', 'last'].map(knowsOfIt)).toEqual([true, false]);
    await rig.pass(2100);
    expect(knowsOfIt('last')).toBe(true);
    await rig.addHost('large');
    expect(rig.hostsOf('last')).toEqual(['large']);
  });
});

describe('a reservation', () => {
  it('keeps the hosts nearest to free from later jobs and pools, which fill the others, across a restart', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    await rig.apply(
      job('a1', { chips: 1, ...on('a') }),
      job('b1', { chips: 2, ...on('b') }),
      job('c1', { chips: 6, ...on('c') }),
    );
    await rig.submit('big', { replicas: 2 });
    await rig.pass(5100);
    rig.restart();
    for (const agent of Object.values(rig.agents)) agent.connect();
    await rig.pass(1100);
    await rig.apply(job('fills', { chips: 2 }), job('waits', { chips: 2 }), job('chipless', { chips: 0, ...on('a') }));
    const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
    await rig.apply(manifest('Pool', 'warm', { template: { command: ['serve'], chips: 1 }, capacity }));
    expect([rig.hostsOf('fills'), rig.hostsOf('chipless')]).toEqual([['c'], ['a']]);
    expect(rig.job('waits').reason).toContain('2 hosts reserved for job big');
    expect(rig.get('Pool', 'warm').status.reason).toContain('reserved for job big');
    await rig.exit('a1', 0, 0);
    await rig.exit('b1', 0, 0);
    expect(rig.hostsOf('big').sort()).toEqual(['a', 'b']);
  });

  it('ends with its job', async () => {
    const rig = await Rig.start(['a']);
    await rig.apply(job('small', { chips: 1 }), job('big'));
    await rig.pass(5100);
    await rig.submit('later', { chips: 1 });
    expect(running(rig)).toEqual(['small']);
    await rig.delete('Job', 'big');
    expect(running(rig)).toEqual(['later', 'small']);
  });

  it('is not made for a job that could never fit, or waits for a slice', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(job('huge', { replicas: 3, priority: 9 }), job('tpu', { slice: 'v5litepod-16', chips: 4 }));
    await rig.pass(6000);
    await rig.submit('small', { replicas: 2 });
    expect(running(rig)).toEqual(['small']);
  });

  it('yields to a job that is recovering', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(job('train', { chips: 4 }), job('big', { replicas: 2 }));
    await rig.pass(6000);
    await rig.drill('a', 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });
});

describe('quotas', () => {
  const quota = (name, spec) =>
    parse(manifestSchema, { apiVersion: 'muster.dev/v1', kind: 'Quota', metadata: { name }, spec });
  const inSpace = (namespace, resource) => ({ ...resource, metadata: { ...resource.metadata, namespace } });

  it('let a namespace borrow idle chips, and give them back to their owner whatever the priority', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(quota('default', { chips: 8 }), quota('lab', { chips: 8 }));
    await rig.apply(inSpace('lab', job('lab-1', { priority: 9 })));
    await rig.apply(inSpace('lab', job('lab-2', { priority: 9 })));
    expect(rig.get('Quota', 'lab').status).toEqual({ used: 16, borrowed: 8 });
    await rig.submit('mine');
    await rig.submit('more', { priority: 99 });
    await rig.pass(10_000);
    // Its own namespace's job gives way to the urgent one; the other's last is safe.
    expect([preempted(rig), running(rig)]).toEqual([
      ['lab-2', 'mine'],
      ['more', 'lab-1'],
    ]);
  });

  it('never take a namespace below its quota for one gang', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(quota('lab', { chips: 8 }), inSpace('lab', job('lab-1')), inSpace('lab', job('lab-2')));
    await rig.submit('urgent', { replicas: 2, priority: 9 });
    expect(preempted(rig)).toEqual([]);
  });

  it('do not let a borrower stop jobs of which one would take the room straight back', async () => {
    const rig = await Rig.start(['a']);
    const jobs = [job('small', { chips: 2 }), job('large', { chips: 6 })];
    await rig.apply(quota('lab', { chips: 4 }), ...jobs.map((each) => inSpace('lab', each)));
    await rig.submit('urgent', { priority: 9 });
    await rig.pass(10_000);
    expect(preempted(rig)).toEqual([]);
    await rig.submit('modest', { chips: 6, priority: 10 });
    expect(preempted(rig)).toEqual(['large']);
  });

  it('do not send three jobs round in circles, each stopping the next', async () => {
    const rig = await Rig.start(['a'], { reserveAfterMs: 3_600_000 });
    await rig.apply(quota('lab', { chips: 4 }), inSpace('lab', job('covered', { chips: 2 })));
    await rig.apply(inSpace('lab', job('borrower', { priority: 5 })));
    expect(running(rig)).toEqual(['borrower']);
    await rig.submit('urgent', { priority: 9 });
    await rig.pass(20_000);
    expect([preempted(rig), running(rig)]).toEqual([['borrower', 'covered', 'urgent'], ['covered']]);
  });

  it('hold jobs and pools to the limit until it is raised or removed', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(quota('default', { chips: 4, borrow: 2 }), job('first', { chips: 4 }), job('second', { chips: 4 }));
    const capacity = { bufferMin: 5, bufferMax: 5, poolMin: 0, poolMax: 5 };
    await rig.apply(manifest('Pool', 'warm', { template: { command: ['serve'], chips: 1 }, capacity }));
    await rig.pass(1100);
    expect(rig.get('Quota', 'default').status.used).toBe(6);
    expect(rig.job('second').reason).toContain('waiting for quota: it needs 4 more chips');
    expect(why(rig, 'second').queue.remedies[0]).toContain('raise the quota of namespace default by 4 chips');
    await rig.delete('Quota', 'default');
    await rig.pass(100);
    expect([running(rig), rig.get('Pool', 'warm').status.available]).toEqual([['first', 'second'], 5]);
  });

  it('let a higher priority take the allowance of its own namespace', async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(quota('default', { chips: 8, borrow: 0 }), job('low'));
    await rig.submit('high', { priority: 1 });
    expect([preempted(rig), rig.get('Quota', 'default').status.used]).toEqual([['low'], 8]);
  });

  it("spare another namespace's job when the one that must go for the allowance leaves room enough", async () => {
    const rig = await Rig.start(['a', 'b']);
    await rig.apply(quota('default', { chips: 8, borrow: 0 }), job('low'));
    await rig.pass(60_000);
    await rig.apply(inSpace('lab', job('younger')));
    await rig.submit('high', { priority: 1 });
    expect(preempted(rig)).toEqual(['low']);
  });
});

describe('a gang that is not ready in time', () => {
  it('gives its chips to the next job, and tries again later with its retries intact', async () => {
    const rig = await Rig.start(['a', 'b']);
    rig.agents.b.becomesReady = false;
    const template = { command: ['train'], chips: 8 };
    await rig.apply(
      manifest('Job', 'slow', { replicas: 2, readyTimeoutSeconds: 10, template }),
      job('next', { replicas: 2 }),
    );
    Object.assign(rig.agents.b, { becomesReady: true, diesOn: ['SIGKILL'] });
    await rig.pass(9900);
    expect(rig.incidents('slow')).toEqual([]);
    await rig.pass(31_000);
    expect(rig.incidents('slow')[0].faults).toMatchObject([{ reason: 'NotReady', rank: 1 }]);
    expect(running(rig)).toEqual(['next']);
    await rig.delete('Job', 'next');
    await rig.pass(31_000);
    expect(rig.job('slow')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
  });
});

describe('answers', () => {
  it("give a job's place, what rules hosts out, and what would unblock it", async () => {
    const rig = await Rig.start({ a: {}, b: {}, c: { model: '910B1', chips: 16 } });
    await rig.apply(job('grant', { ...on('a'), priority: 3 }), job('first', { replicas: 9, priority: 1 }));
    await rig.submit('train', { replicas: 2, chipModels: ['910B3'] });
    expect(why(rig, 'train').queue).toEqual({
      position: 2,
      length: 2,
      hosts: ['short of free chips', 'with other chip models', 'with room'].map((outcome) => ({ outcome, hosts: 1 })),
      reservedHosts: [],
      remedies: [
        'wait for room on a, b, held by job grant',
        'raise its priority to 4, which preempts 1 job',
        'drop template.chipModels',
        'ask for 1 replica',
      ],
    });
    expect(why(rig, 'grant').queue).toBeNull();
  });

  it('give the largest gangs that fit, and the chips that no known pod could use', async () => {
    const rig = await Rig.start(['a', 'b', 'c', 'd']);
    await rig.submit('six', { chips: 6, cpu: 1, ...on('a') });
    await rig.submit('hog', { chips: 0, cpu: 64, ...on('b') });
    await rig.setChip('c', 0, 'Critical');
    expect(rig.plane.engine.dryRun(askCapacity).models).toMatchObject([
      {
        chips: 32,
        unavailable: 1,
        free: 25,
        stranded: { inPieces: 2, withoutCpuOrMemory: 8 },
        largestGangs: [
          [8, 2],
          [4, 5],
          [2, 12],
          [1, 25],
        ].map(([chipsPerPod, replicas]) => ({ chipsPerPod, replicas })),
      },
    ]);
  });
});

describe('the packer', () => {
  it('keeps a model for the jobs that named it, and remembers them after a restart', async () => {
    const rig = await Rig.start({ a: { chips: 2, model: 'A100' }, b: { model: 'T4' } });
    await rig.submit('picky', { chips: 1, chipModels: ['A100'] });
    await rig.exit('picky', 0, 0);
    rig.restart();
    for (const agent of Object.values(rig.agents)) agent.connect();
    await rig.pass();
    await rig.submit('easy', { chips: 1 });
    expect(rig.hostsOf('easy')).toEqual(['b']);
  });

  it('does not take the CPU that free chips need', async () => {
    const rig = await Rig.start({ a: { chips: 2, cpu: 16 }, b: { cpu: 128 } });
    await rig.submit('usual', { chips: 1, cpu: 8, ...on('a') });
    await rig.submit('chipless', { chips: 0, cpu: 8 });
    expect(rig.hostsOf('chipless')).toEqual(['b']);
  });

  it('places for real where a dry run did', async () => {
    const rig = await Rig.start(['a', 'b', 'c']);
    for (const [index, chips] of [1, 0.3, 4, 2, 0.5, 8, 1].entries()) {
      const manifests = [job(`job-${index}`, { chips })];
      const [{ host, chips: ids }] = rig.plane.engine.dryRun(applyManifests(manifests))[0].resource.status.pods;
      await rig.apply(...manifests);
      expect(rig.job(`job-${index}`).pods).toMatchObject([{ host, chips: ids }]);
    }
  });
});
