// How ranks end, what that does to their job, and how it is put.
import { describe, expect, it } from 'vitest';
import { manifest, Rig } from '../../../test/support/rigs/rig.mjs';

/** Rank 0 is on a and rank 1 on b. `report` speaks for a rank's first pod, even once that has been told to stop. */
async function gang({ template, ...spec } = {}, { diesOn } = {}) {
  const rig = await Rig.start(['a', 'b', 'c']);
  const events = [];
  rig.plane.engine.onCommit((commit) => events.push(...commit.events));
  await rig.apply(
    manifest('Job', 'train', { replicas: 2, template: { command: ['train'], chips: 8, ...template }, ...spec }),
  );
  if (diesOn) for (const agent of Object.values(rig.agents)) agent.diesOn = diesOn;
  const { pods } = rig.job('train');
  const ids = pods.map(({ name }) => rig.get('Pod', name).metadata.uid);
  const report = async (rank, code, { unasked, ...exit } = {}) => {
    const ended = { state: 'ended', ready: false, exit: { cause: 'exited', code, logTail: '', ...exit }, unasked };
    rig.agents[pods[rank].host].update(ids[rank], ended);
    await rig.pass();
  };
  const firstPod = (rank) => rig.get('Pod', pods[rank].name).status;
  return { rig, events, report, firstPod, incident: () => rig.incidents('train')[0] };
}
const SLOW = { diesOn: [] };

describe('an exit code of failOn', () => {
  const recovery = { failOn: [42] };
  const failed = {
    phase: 'Failed',
    reason: 'pod-failed: rank 1 on b exited with code 42, which recovery.failOn makes final',
  };

  it('fails the job without another attempt, once hardware is ruled out', async () => {
    const { rig, report } = await gang({ recovery });
    await report(1, 42);
    expect(rig.job('train').phase).toBe('Recovering');
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject({ ...failed, attempt: 1 });
  });

  it('leaves other codes to be retried', async () => {
    const { rig, report } = await gang({ recovery });
    await report(1, 1);
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('does not fail a job whose chip turns out bad', async () => {
    const { rig, report } = await gang({ recovery });
    await report(1, 42);
    await rig.pass(2000);
    await rig.setChip('a', 0, 'Critical');
    await rig.pass(5000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
  });

  it.each([
    ['grace', 100],
    ['grace', 10_000],
    ['force', 100],
  ])('counts under %s when it is reported %i ms after the peer that it brought down', async (mode, lateMs) => {
    const { rig, report, incident } = await gang({ recovery: { ...recovery, mode } }, SLOW);
    await report(0, 1);
    await rig.pass(lateMs);
    await report(1, 42);
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject(failed);
    expect(incident().faults).toMatchObject([{ exitCode: 42 }, { exitCode: 1 }]);
  });

  it('has the hardware read again when it comes after the verdict', async () => {
    const { rig, report } = await gang({ recovery }, SLOW);
    await report(0, 1);
    await rig.pass(10_000);
    await report(1, 42);
    await rig.pass(2000);
    await rig.setChip('b', 0, 'Critical');
    await rig.pass(5000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('does not count when a stop caused it', async () => {
    const { rig, report } = await gang({ recovery: { failOn: [42, 138], signal: 'SIGUSR1' } }, SLOW);
    await report(0, 1);
    await report(1, 138);
    await rig.pass(3100);
    expect(rig.incidents('train')).toMatchObject([{ stage: 'Recovered', faults: [{ rank: 0 }] }]);

    const preempted = await gang({ recovery }, SLOW);
    await preempted.rig.submit('urgent', { replicas: 3, priority: 1 });
    for (const rank of [0, 1]) await preempted.report(rank, 42);
    await preempted.rig.pass(3100);
    expect(preempted.rig.job('train').phase).toBe('Recovering');
  });

  it('stays lifted by an edit when a later one names the code again', async () => {
    const { rig, report } = await gang({ recovery });
    await report(1, 42);
    await rig.submit('train', { replicas: 2 });
    await rig.pass(7000);
    await rig.submit('train', { replicas: 2, recovery });
    await rig.pass(7000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('does not fail a running job for a crash from before it was set', async () => {
    const { rig, report } = await gang();
    await report(1, 42);
    await rig.submit('train', { replicas: 2, recovery });
    await rig.pass(7000);
    expect(rig.job('train').phase).toBe('Running');
  });
});

describe('a rank that exits 0 while others run on', () => {
  it('shows in the reason, and in one warning once it has lasted', async () => {
    const { rig, report, events } = await gang();
    await report(1, 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', reason: 'rank 1 has finished, and rank 0 runs on' });
    await rig.pass(179_000);
    expect(events.filter(({ warning }) => warning)).toEqual([]);
    await rig.pass(60_000);
    const { reason } = rig.job('train');
    expect(reason).toContain('rank 1 has finished, and rank 0 has run on for over 3 min');
    expect(events.filter(({ warning }) => warning)).toMatchObject([{ type: 'PartlyFinished', message: reason }]);
    await report(0, 0);
    expect(rig.job('train').phase).toBe('Succeeded');
  });

  const blamed = [
    { reason: 'LeftEarly', rank: 1, exitCode: 0 },
    { reason: 'pod-failed', rank: 0 },
  ];
  const story = 'LeftEarly: rank 1 on b exited with code 0 while others ran on, and rank 0 on a exited with code 1';

  it('is named before the peer that then crashes', async () => {
    const { rig, report, incident } = await gang();
    await report(1, 0);
    await rig.pass(60_000);
    await report(0, 1);
    await rig.pass(3100);
    expect(incident()).toMatchObject({ faults: blamed, charge: 'Spent' });
    expect(incident().timeline[0].message).toBe(story);
    expect(rig.job('train')).toMatchObject({ attempt: 2, reason: expect.stringContaining(story) });
  });

  it.each(['job', 'never'])('is named when its report comes second, under restart: %s', async (restart) => {
    const { rig, report, incident } = await gang({ recovery: { restart } }, SLOW);
    await report(0, 1);
    await report(1, 0, { unasked: true });
    expect(incident().faults).toMatchObject(blamed);
    expect(rig.job('train').reason).toContain(story);
  });

  it('is no longer named once a chip explains the crash', async () => {
    const { rig, report, incident } = await gang();
    await report(1, 0);
    await report(0, 1);
    await rig.setChip('a', 0, 'Critical');
    expect(rig.incidents('train').at(-1)).toMatchObject({ charge: 'Returned', faults: [{ rank: 0 }] });
    expect(incident().faults).not.toContainEqual(expect.objectContaining({ reason: 'LeftEarly' }));
  });

  it('keeps the retries from refilling, also as one process of a pod', async () => {
    const { rig, report } = await gang({ template: { processes: 'perChip' } });
    await report(0, 1);
    await rig.pass(3100);
    const { name, host } = rig.job('train').pods[1];
    rig.agents[host].update(rig.get('Pod', name).metadata.uid, { finishedProcesses: [9] });
    await rig.pass(3_600_000);
    expect(rig.job('train')).toMatchObject({ retriesLeft: 2, reason: expect.stringMatching(/^rank 9 has finished/) });
  });

  it('keeps them from refilling under restart: pod, once a peer has crashed for lack of it', async () => {
    const { rig, report } = await gang({ recovery: { restart: 'pod', widen: false } });
    await report(1, 0);
    await report(0, 1);
    await rig.pass(3_600_000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', retriesLeft: 2 });
  });

  it('is not named if it only obeyed the stop', async () => {
    const { report, incident } = await gang({}, SLOW);
    await report(0, 1);
    await report(1, 0);
    expect(incident().faults).toMatchObject([{ reason: 'pod-failed', rank: 0 }]);
  });

  it.each([
    [137, 0],
    [139, 0],
    [1, 36],
  ])('is not named for an exit with code %i after %i minutes', async (code, minutes) => {
    const { rig, report, incident } = await gang();
    await report(1, 0);
    await rig.pass(minutes * 60_000);
    await report(0, code);
    expect(incident().faults).toMatchObject([{ reason: 'pod-failed', rank: 0 }]);
  });
});

describe('completion: leader', () => {
  const leader = { completion: 'leader' };
  const succeeded = { phase: 'Succeeded', attempt: 1, reason: 'rank 0 exited with code 0, and completion is leader' };

  it('ends the job with rank 0, and gives the others their grace', async () => {
    const { rig, report, events } = await gang(leader, { diesOn: ['SIGKILL'] });
    await report(0, 0);
    expect(rig.job('train')).toMatchObject({ ...succeeded, pods: [{ phase: 'Succeeded' }, { phase: 'Stopping' }] });
    await rig.pass(29_000);
    expect(rig.agents.b.orders('stop')).toMatchObject([{ signal: 'SIGTERM' }]);
    await rig.pass(1100);
    expect(events.at(-1)).toMatchObject({
      type: 'Killed',
      message: expect.stringContaining('rank 1 was killed before'),
    });
    expect(rig.host('b').chips[0].allocated).toBe(0);
  });

  it('does not end it with another rank', async () => {
    const { rig, report } = await gang(leader);
    await report(1, 0);
    expect(rig.job('train').phase).toBe('Running');
  });

  it.each([
    [0, 1],
    [1, 0],
  ])('takes no notice of a peer that crashes as it leaves, with rank %i first', async (...ranks) => {
    const { rig, report } = await gang(leader, SLOW);
    for (const rank of ranks) {
      await report(rank, rank);
      await rig.pass(2000);
    }
    await rig.pass(5000);
    expect(rig.job('train')).toMatchObject({ ...succeeded, incidents: 0, retriesLeft: 3 });
  });

  it('ends a recovery when the news of the leader is late', async () => {
    const { rig, report, incident } = await gang(leader, SLOW);
    await report(1, 1);
    await rig.pass(4000);
    await report(0, 0, { unasked: true });
    await rig.pass(5000);
    expect([rig.job('train'), incident()]).toMatchObject([succeeded, { stage: 'JobSucceeded' }]);
  });

  it('restarts a job whose leader exits 0 only because it was asked to stop', async () => {
    const { rig, report } = await gang(leader, SLOW);
    await report(1, 1);
    await rig.pass(3000);
    await report(0, 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it('names the rank that crashed first, when the leader crashes while it is awaited', async () => {
    const { report, incident } = await gang(leader);
    await report(1, 7);
    await report(0, 1);
    expect(incident()).toMatchObject({ stage: 'Recovered', faults: [{ rank: 1 }, { rank: 0 }] });
  });

  it('names a bad chip that is seen after more crashes than an incident keeps', async () => {
    const { rig, report, incident, firstPod } = await gang({ ...leader, replicas: 16, template: { chips: 1 } });
    for (let rank = 2; rank < 14; rank++) await report(rank, 1);
    await rig.setChip(firstPod(1).host, firstPod(1).chips[0], 'Critical');
    expect(incident().timeline[0].message).toMatch(/^CardUnhealthy/);
  });

  it('does not delay the recovery from a hardware fault', async () => {
    const { rig } = await gang(leader);
    await rig.drill('b', 0);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
  });

  it.each([0, 143])('takes an exit with code %i during a shutdown for neither success nor a crash', async (code) => {
    const { rig, report, incident } = await gang({ ...leader, recovery: { retries: 0, failOn: [143] } });
    await report(0, code, { cause: 'vanished' });
    await rig.pass(3100);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
    expect(incident()).toMatchObject({ charge: 'Free', faults: [{ reason: 'NodeUnhealthy', exitCode: code }] });
    expect(incident().faults[0].message).toMatch(
      /^host a was shutting down when the pod (exited|was killed by SIGTERM)/,
    );
  });
});

describe('an incident', () => {
  it('says who was killed before finishing, and after which signal', async () => {
    const { rig, report, incident, events, firstPod } = await gang(
      { recovery: { signal: 'SIGUSR1', graceSeconds: 5 } },
      { diesOn: ['SIGKILL'] },
    );
    await rig.drill('a', 0);
    await report(0, 0);
    await rig.pass(5100);
    const message = 'rank 1 was killed before it finished, as 5 s of grace ran out';
    expect(incident()).toMatchObject({ stage: 'Recovered', killed: { ranks: [1], message } });
    expect(incident().timeline[1].message).toContain('with SIGUSR1 and 5 s of grace');
    expect(rig.job('train').reason).toContain(message);
    expect(events.find(({ type }) => type === 'IncidentClosed').message).toContain(message);
    expect([0, 1].map((rank) => firstPod(rank).reason.includes('killed before it finished'))).toEqual([false, true]);
  });

  it.each([
    [139, ['rank 0 on a was killed by SIGSEGV (exit code 139) while being stopped']],
    [143, []],
    [1, []],
  ])('tells of a death by another signal than the stop, for exit code %i', async (code, lines) => {
    const { rig, report, incident } = await gang({}, { diesOn: ['SIGKILL'] });
    await rig.drill('a', 0);
    await report(0, code);
    await report(1, 143);
    await rig.pass(1000);
    const messages = incident().timeline.map(({ message }) => message);
    expect(messages.filter((message) => message.includes('while being stopped'))).toEqual(lines);
  });

  it('says so too once it has failed its job', async () => {
    const { rig, report, incident } = await gang({ recovery: { restart: 'never' } }, { diesOn: ['SIGKILL'] });
    await report(0, 1);
    await rig.pass(30_100);
    expect(incident()).toMatchObject({ stage: 'JobFailed', killed: { ranks: [1] } });
  });

  it('names the signal that a rank died by', async () => {
    const { report, incident, firstPod } = await gang({ recovery: { restart: 'never' } });
    await report(1, 139);
    expect(incident().faults[0].message).toBe('rank 1 on b was killed by SIGSEGV (exit code 139)');
    expect(firstPod(1).reason).toContain('killed by SIGSEGV');
  });

  it('numbers ranks as the program does, with a process for each chip', async () => {
    const { rig, report, incident } = await gang({ template: { processes: 'perChip' } }, { diesOn: ['SIGKILL'] });
    await report(1, 3, { processRank: 13 });
    await rig.pass(30_100);
    expect(incident().faults).toMatchObject([{ rank: 1, processRank: 13, message: 'rank 13 on b exited with code 3' }]);
    expect(incident().killed.message).toMatch(/^the pod of ranks 0-7 was killed before it finished/);
    await rig.exit('train', 1, 0);
    expect(rig.job('train').reason).toBe('ranks 8-15 have finished, and ranks 0-7 run on');
  });
});
