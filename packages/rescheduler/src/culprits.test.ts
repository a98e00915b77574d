import { breakerOf, clearFaults, confirmSharedCauses, releaseHosts } from '@muster/api';
import { gangOf, historyOf } from '@muster/fleet';
import { struckIn } from '@muster/health';
import { parse, releaseRequestSchema } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { HOUR, MINUTE, startRig } from '../../../test/support/rigs/health-rig.mjs';
import { manifest } from '../../../test/support/rigs/rig.mjs';

const hostsUpTo = (size) => Array.from({ length: size }, (_, at) => `h${at}`);
let events = 0;
const raise = (rig, host, code) => rig.oneOff(host, 0, code, `event ${++events}`);

/** Each attempt does `harm` to the hosts of its ranks, until the job ends. Returns the hosts that it ran on. */
async function rampage(rig, harm, name = 'train') {
  const used = new Set<string>();
  for (let [second, seen] = [0, 0]; second < 120 && rig.job(name).phase !== 'Failed'; second++) {
    const { attempt } = rig.job(name);
    if (attempt > seen) {
      seen = attempt;
      const hosts = rig.hostsOf(name);
      for (const host of hosts) used.add(host);
      await harm(hosts);
    } else await rig.pass(1000);
  }
  return [...used];
}

describe('a job that breaks its chips', () => {
  const harms = {
    'and runs on': (rig, [host], code) => raise(rig, host, code),
    'and crashes before the fault shows': async (rig, [host], code) => {
      await rig.exit('train', 0, 1);
      setTimeout(
        () =>
          rig.agents[host].reportChips({
            events: [{ id: host, code, severity: null, vendor: 'ascend', card: 0, chip: 0 }],
          }),
        2000,
      );
    },
  };
  const cases = Object.keys(harms).flatMap((how) => [
    [how, 'XID119', 0],
    [how, 'XID94', 3],
    [how, 'XID79', 100],
  ]);

  it.each(cases)('%s, with %s and %i retries, is stopped at its third host', async (how, code, retries) => {
    const rig = await startRig(hostsUpTo(6), { quarantine: { faults: 1, maxShare: 1 } });
    await rig.submit('train', { recovery: { retries } });
    const [first, second, third, ...more] = await rampage(rig, (hosts) => harms[how](rig, hosts, code));
    expect(more).toEqual([]);
    expect(rig.job('train')).toMatchObject({
      phase: 'Failed',
      reason: expect.stringContaining(`fault ${code} followed the job from ${first} to ${second}, ${third}`),
    });
    expect(rig.incidents('train')[0]).toMatchObject({ charge: 'Spent', stage: 'JobFailed' });
    expect(rig.events('Quarantined')).toHaveLength(3);
    expect(rig.list('Host').filter(({ status }) => status.quarantine)).toEqual([]);
    expect([...rig.plane.engine.fleet.hosts.values()].flatMap(({ strikes }) => strikes)).toEqual([]);
    expect(breakerOf(rig.plane).open).toBe(false);
  });

  it('is stopped though its first host went after days, and across restarts of the coordinator', async () => {
    const rig = await startRig(hostsUpTo(5));
    await rig.submit('train');
    await rig.pass(2 * HOUR);
    const used = await rampage(rig, async ([host]) => {
      await rig.pass(10 * MINUTE);
      await raise(rig, host, 'XID119');
      await rig.restartAndReconnect();
    });
    expect([used.length, rig.job('train').phase]).toEqual([3, 'Failed']);
  });

  it('is stopped at its fourth host if it takes over an hour to break each', async () => {
    const rig = await startRig(hostsUpTo(6));
    await rig.submit('train');
    const used = await rampage(rig, async ([host]) => {
      await rig.pass(61 * MINUTE);
      await raise(rig, host, 'XID119');
    });
    expect([used.length, rig.job('train').phase]).toEqual([4, 'Failed']);
  });

  it('is stopped though one of the three is a host that it had left before', async () => {
    const rig = await startRig(hostsUpTo(2));
    await rig.submit('train');
    const [left] = rig.hostsOf('train');
    await rig.drill(left, 0);
    await rig.request(clearFaults(left));
    await raise(rig, rig.hostsOf('train')[0], 'XID119');
    for (const host of ['x', 'y']) await rig.addHost(host);
    const used = await rampage(rig, ([host]) => raise(rig, host, 'XID119'));
    expect([used[0], used.length, rig.job('train').phase]).toEqual([left, 2, 'Failed']);
  });

  it('is stopped when one rank of a gang does it', async () => {
    const rig = await startRig(hostsUpTo(10));
    await rig.submit('train', { replicas: 4 });
    const used = await rampage(rig, (hosts) => raise(rig, hosts[2], 'XID119'));
    expect([used.length, rig.job('train').phase]).toEqual([6, 'Failed']);
  });

  it('is stopped after its second attempt when every rank does it', async () => {
    const rig = await startRig(hostsUpTo(12));
    await rig.submit('train', { replicas: 3 });
    const used = await rampage(rig, async (hosts) => {
      await Promise.all([...hosts.map((host) => raise(rig, host, 'XID119')), rig.exit('train', 0, 1)]);
    });
    expect([used.length, rig.job('train').phase]).toEqual([6, 'Failed']);
  });

  it('is stopped when it makes a check fail', async () => {
    const rig = await startRig(hostsUpTo(5));
    await rig.submit('train');
    const used = await rampage(rig, async ([host]) => {
      rig.agents[host].conditions = [{ name: 'check ib', severity: 'Failed', message: 'down' }];
      rig.agents[host].reportConditions();
      await rig.pass();
    });
    expect(used).toHaveLength(3);
    expect(rig.job('train').reason).toContain('the failure of check ib followed the job');
  });

  it('is not replaced if it is an instance, until its template changes', async () => {
    const rig = await startRig(hostsUpTo(5));
    const set = (command) =>
      manifest('InstanceSet', 'llm', { instances: 1, template: { command: [command], chips: 8 } });
    await rig.apply(set('v1'));
    const [
      {
        metadata: { name },
      },
    ] = rig.list('Job');
    await rampage(rig, ([host]) => raise(rig, host, 'XID119'), name);
    await rig.pass(10 * MINUTE);
    expect(rig.job(name).phase).toBe('Failed');
    await rig.apply(set('v2'));
    await rig.pass(1000);
    expect(rig.job(name).phase).toBe('Running');
  });
});

describe('a job is not blamed', () => {
  const UNHARMED = { phase: 'Running', retriesLeft: 3 };
  async function outcome(rig) {
    await rig.pass(6 * MINUTE);
    return rig.job('train');
  }

  it('for one code on host after host of those that it began on, however quickly', async () => {
    const rig = await startRig(hostsUpTo(16));
    await rig.submit('train', { replicas: 8 });
    for (const host of rig.hostsOf('train').slice(0, 6)) {
      await raise(rig, host, 'XID94');
      await rig.pass(6000);
    }
    expect(await outcome(rig)).toMatchObject(UNHARMED);
  });

  it('for one code on a replacement after hours there, however lately it was restarted', async () => {
    const rig = await startRig(hostsUpTo(5));
    await rig.submit('train', { replicas: 2 });
    await raise(rig, rig.hostsOf('train')[1], 'XID79');
    for (let round = 0; round < 2; round++) {
      await rig.pass(1.1 * HOUR);
      const hosts = rig.hostsOf('train');
      await rig.exit('train', 0, 1);
      await rig.pass(5 * MINUTE);
      expect(rig.hostsOf('train')[1]).toBe(hosts[1]);
      await raise(rig, hosts[1], 'XID79');
    }
    expect(await outcome(rig)).toMatchObject({ phase: 'Running' });
  });

  it('for one code on a replacement, once its new hosts have run it for over a day between them', async () => {
    const rig = await startRig(hostsUpTo(20));
    await rig.submit('train', { replicas: 8, recovery: { restart: 'pod' } });
    await raise(rig, rig.hostsOf('train')[0], 'XID79');
    await Promise.all(
      rig
        .hostsOf('train')
        .slice(1)
        .map((host) => rig.drill(host, 0)),
    );
    await rig.pass(5000);
    await raise(rig, rig.hostsOf('train')[0], 'XID79');

    const { fleet } = rig.plane.engine;
    const [job] = fleet.jobs.values();
    const [last, ...earlier] = historyOf(fleet, job.id);
    const faulty = last.faultyPodIds.map((id) => fleet.pods.get(id));
    const after = (ms) => {
      const later = { ...last, openedAt: last.openedAt + ms };
      return struckIn({ fleet, now: later.openedAt }, later, earlier, faulty, gangOf(fleet, job).pods('all'));
    };
    expect(after(7 * MINUTE)).toMatchObject([{ shows: 'Followed', isSlow: false }]);
    expect(after(2.9 * HOUR)).toMatchObject([{ shows: 'Followed', isSlow: true }]);
    expect(after(3.1 * HOUR)).toMatchObject([{ shows: 'Began' }]);
  });

  it('for different codes', async () => {
    const rig = await startRig(hostsUpTo(5));
    await rig.submit('train');
    for (const code of ['XID79', 'XID119', 'XID48']) await raise(rig, rig.hostsOf('train')[0], code);
    expect(await outcome(rig)).toMatchObject(UNHARMED);
  });

  it('for different codes behind one health word', async () => {
    const rig = await startRig(hostsUpTo(5));
    await rig.submit('train');
    for (const code of ['8FFF0001', '8FFF0002', '8FFF0003']) {
      const [host] = rig.hostsOf('train');
      await rig.setChip(host, 0, { reportedHealth: 'Critical', codesIncomplete: true });
      await rig.setChip(host, 0, { codes: [{ code, severity: null }], codesIncomplete: false });
      await rig.pass(6 * MINUTE);
    }
    expect(await outcome(rig)).toMatchObject(UNHARMED);
  });

  it('for chips that had the code before it came', async () => {
    const rig = await startRig(hostsUpTo(4));
    for (const host of hostsUpTo(4)) {
      await raise(rig, host, 'XID94');
      await rig.pass(10 * MINUTE);
    }
    await rig.submit('train');
    for (let fault = 0; fault < 3; fault++) await raise(rig, rig.hostsOf('train')[0], 'XID94');
    expect(await outcome(rig)).toMatchObject(UNHARMED);
  });

  it('for a fault that reaches a host without it too', async () => {
    const rig = await startRig(hostsUpTo(6));
    await rig.submit('train');
    const used = [];
    for (let fault = 0; fault < 3; fault++) await raise(rig, (used[fault] = rig.hostsOf('train')[0]), 'XID119');
    await raise(
      rig,
      hostsUpTo(6).find((host) => !used.includes(host)),
      'XID119',
    );
    expect(await outcome(rig)).toMatchObject(UNHARMED);
    expect(JSON.stringify(rig.incidents('train')[0].timeline)).toContain('but 1 host got it without the job');
  });
});

describe('a fault that follows several jobs', () => {
  /** As a bad driver does under any load. Returns how many hosts each job has had. */
  async function underLoad(rig, names) {
    const used = new Map(names.map((name) => [name, new Set()]));
    const seen = new Map(names.map((name) => [name, rig.job(name).attempt - 1]));
    for (let second = 0; second < 120; second++) {
      for (const name of names) {
        const { attempt, phase } = rig.job(name);
        if (attempt === seen.get(name) || phase !== 'Running') continue;
        const [host] = rig.hostsOf(name);
        seen.set(name, attempt);
        used.get(name).add(host);
        await raise(rig, host, 'XID119');
        if (rig.job(name).attempt === attempt && rig.job(name).phase === 'Running') await rig.exit(name, 0, 1);
      }
      await rig.pass(1000);
    }
    return [...used.values()].map(({ size }) => size);
  }

  async function heldRig(jobs) {
    const rig = await startRig(hostsUpTo(20));
    const names = ['a', 'b', 'c', 'd', 'e'].slice(0, jobs);
    for (const name of names) await rig.submit(name);
    expect(await underLoad(rig, names)).toEqual(names.map(() => 3));
    return Object.assign(rig, { names, phases: () => [...new Set(names.map((name) => rig.job(name).phase))] });
  }

  it.each([2, 5])('holds all %i at their third host, with the breaker open, until it is reset', async (jobs) => {
    const rig = await heldRig(jobs);
    await rig.restartAndReconnect();
    await rig.pass(6 * MINUTE);
    expect(rig.phases()).toEqual(['Recovering']);
    expect(rig.job('a').reason).toContain('has struck other jobs too');
    expect(breakerOf(rig.plane).sharedCauses).toEqual([{ cause: 'XID119', hosts: 3 * jobs }]);
    expect(rig.events('BreakerOpened')).toHaveLength(1);

    await rig.request(confirmSharedCauses());
    await rig.pass(1000);
    expect([rig.phases(), breakerOf(rig.plane).open]).toEqual([['Running'], false]);
    expect(rig.job('a').retriesLeft).toBe(3);
  });

  it('holds a job again that it follows after a reset', async () => {
    const rig = await heldRig(2);
    await rig.pass(6 * MINUTE);
    await rig.request(confirmSharedCauses());
    await rig.pass(1000);
    expect(await underLoad(rig, ['a'])).toEqual([3]);
    expect([rig.job('a').phase, breakerOf(rig.plane).open]).toEqual(['Recovering', true]);
  });

  it('lets them go on once their hosts have recovered', async () => {
    const rig = await heldRig(5);
    await rig.request(releaseHosts(parse(releaseRequestSchema, { all: true })));
    await rig.pass(MINUTE);
    expect([rig.phases(), breakerOf(rig.plane).open]).toEqual([['Running'], false]);
    expect(rig.events('BreakerClosed')).toHaveLength(1);
  });

  it('still fails a second run of a job that was taken for its cause', async () => {
    const rig = await startRig(hostsUpTo(40));
    for (const name of ['a', 'b']) {
      await rig.submit(name);
      await rampage(rig, ([host]) => raise(rig, host, 'XID119'), name);
      expect(rig.job(name).phase).toBe('Failed');
    }
  });
});

describe('free restarts', () => {
  /** How long each took, in whole seconds, on a host that the job cannot leave. */
  async function restartTimes(rig, times, cause, apartMs = 1000) {
    await rig.submit('train', { chips: 1 });
    const seconds = [];
    for (let attempt = 1; attempt <= times; attempt++) {
      const since = Date.now();
      await cause(Number(/\d+$/.exec(rig.job('train').pods[0].chips[0])[0]));
      while (rig.job('train').attempt === attempt) await rig.pass(500);
      seconds.push(Math.floor((Date.now() - since) / 1000));
      await rig.pass(apartMs);
    }
    expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft: 3 });
    return seconds;
  }
  const fault = (rig) => (chip) => rig.oneOff('a', chip, 'XID94', `event ${++events}`);

  it('back off from the third in quick succession', async () => {
    const rig = await startRig(['a']);
    expect(await restartTimes(rig, 5, fault(rig))).toEqual([0, 0, 10, 30, 60]);
  });

  it('do not when they are minutes apart, are drills, or the policy says so', async () => {
    let rig = await startRig(['a']);
    expect(await restartTimes(rig, 4, fault(rig), 3 * MINUTE)).toEqual([0, 0, 0, 0]);
    rig = await startRig(['a']);
    expect(await restartTimes(rig, 4, (chip) => rig.drill('a', chip))).toEqual([0, 0, 0, 0]);
    rig = await startRig(['a'], { suspectJobs: false });
    expect(await restartTimes(rig, 4, fault(rig))).toEqual([0, 0, 0, 0]);
  });
});
