// How an agent starts and stops the processes within a pod, plain or in a container. Goes after `runtimeContract`,
// which cleans up between the cases.
import { expect, test } from 'vitest';
import { job, until } from './cluster.mjs';
import type { RuntimeUnderTest } from './runtime-contract.ts';

const PATIENCE_MS = 90_000;
const LONG_GRACE = { graceSeconds: 600 };

/** Takes a second to save, which needs its loader. */
function trainer(signal = 'TERM') {
  return `trap 'sleep 1; kill -0 $loader && echo "saved $RANK"; exit 0' ${signal}
    sleep 600 & loader=$!
    echo "up $RANK"; wait`;
}

export function processesContract(runtime: () => RuntimeUnderTest) {
  const run = (name: string, fields: object) =>
    runtime().cluster.apply(job(name, { ...runtime().template, ...fields }));
  const reaches = (name: string, fields: object) => runtime().cluster.jobReaches(name, fields, PATIENCE_MS);
  const logOf = async (name: string, ...flags: string[]) =>
    (await runtime().cluster.muster(['logs', name, ...flags])).stdout;
  const prints = (name: string, texts: string[], ...flags: string[]) =>
    until(
      `${name} to print ${texts.join()}`,
      async () => {
        const log = await logOf(name, ...flags);
        if (texts.every((text) => log.includes(text))) return log;
        throw new Error(log);
      },
      PATIENCE_MS,
    );

  test.each(['TERM', 'USR1'])(
    'SIG%s reaches a trainer under a script, and not its loader or its pipe',
    async (name) => {
      const recovery = { ...LONG_GRACE, signal: `SIG${name}` };
      await run('saves', { script: 'sh -c "$TRAINER" | cat; echo next', env: { TRAINER: trainer(name) }, recovery });
      await prints('saves', ['up 0']);
      await runtime().cluster.delete('pods', (await reaches('saves', {})).pods[0].name);
      await reaches('saves', { phase: 'Running', attempt: 2 });
      expect(await logOf('saves', '--attempt', '1')).toBe('up 0\nsaved 0\n');
      await prints('saves', ['up 0']);
    },
  );

  test('a process for each chip has its own rank, which marks its lines', async () => {
    const script =
      'echo "$RANK of $WORLD_SIZE, $LOCAL_RANK of $LOCAL_WORLD_SIZE on $NODE_RANK"; printf "bar\\r$index" >&2';
    await run('each', {
      replicas: 2,
      chips: 2,
      processes: 'perChip',
      script,
      setup: 'export index=set RANK=$NODE_RANK; echo once',
    });
    await reaches('each', { phase: 'Succeeded' });
    expect((await logOf('each')).split('\n').filter(Boolean).sort()).toEqual([
      '[pod 0] once',
      '[pod 1] once',
      ...[0, 1, 2, 3].flatMap((rank) => [
        `[rank ${rank}] ${rank} of 4, ${rank % 2} of 2 on ${rank >> 1}`,
        `[rank ${rank}] bar`,
        `[rank ${rank}] set`,
      ]),
    ]);
  });

  test('a progress bar shows while its process runs', async () => {
    await run('bar', { chips: 2, processes: 'perChip', script: 'printf "1/9\\r2/9\\r"; exec sleep 600' });
    expect(await prints('bar', ['[rank 0] 2/9', '[rank 1] 2/9'])).toContain('[rank 0] 1/9\n');
  });

  test('the incident names the process that failed, and the one beside it has its grace like the others', async () => {
    const script = `if [ $RANK$MUSTER_ATTEMPT = 31 ]; then
      until [ -e fail ]; do sleep 0.05; done; echo broke; kill -SEGV $$
    fi; ${trainer()}`;
    await run('one', { replicas: 2, chips: 2, processes: 'perChip', script, recovery: LONG_GRACE });
    await prints('one', ['up 0', 'up 1', 'up 2']);
    await runtime().cluster.muster(['exec', (await reaches('one', {})).pods[1].name, '--', 'touch', 'fail']);
    expect(await reaches('one', { phase: 'Running', attempt: 2 })).toMatchObject({ retriesLeft: 2 });

    const { faults } = (await runtime().cluster.get('incidents', 'one-1')).status;
    expect(faults).toMatchObject([{ exitCode: 139, message: expect.stringMatching(/^rank 3 .*SIGSEGV/) }]);
    expect(faults[0].logTail).toMatch(/^\[rank 3\] broke\n(\[rank 3\] .*\n)*$/);
    await prints('one', ['[rank 0] saved 0', '[rank 1] saved 1', '[rank 2] saved 2'], '--attempt', '1');
  });

  test('a process that leaves early shows in the status, and is named ahead of the one that then crashes', async () => {
    const script = `case $RANK in 3) exit 0 ;; 2) until [ -e fail ]; do sleep 0.05; done; exit 1 ;; esac; exec sleep 600`;
    await run('early', { replicas: 2, chips: 2, processes: 'perChip', script, recovery: { restart: 'never' } });
    const { pods } = await reaches('early', { reason: 'rank 3 has finished, and ranks 0-2 run on' });
    await runtime().cluster.muster(['exec', pods[1].name, '--', 'touch', 'fail']);
    expect((await reaches('early', { phase: 'Failed' })).reason).toMatch(
      /^LeftEarly: rank 3 on \w+ exited with code 0 while others ran on, and rank 2 on \w+ exited with code 1/,
    );
  });

  test('with completion: leader the job ends with process 0, and the one beside it is stopped gracefully', async () => {
    const script = `if [ $RANK = 0 ]; then until [ -e done ]; do sleep 0.05; done; exit 0; fi; ${trainer()}`;
    const manifest = job('led', {
      ...runtime().template,
      chips: 2,
      processes: 'perChip',
      script,
      recovery: LONG_GRACE,
    });
    await runtime().cluster.apply({ ...manifest, spec: { ...manifest.spec, completion: 'leader' } });
    await prints('led', ['up 1']);
    await runtime().cluster.muster(['exec', (await reaches('led', {})).pods[0].name, '--', 'touch', 'done']);
    await reaches('led', { phase: 'Succeeded' });
    expect(await prints('led', ['saved'])).toBe('[rank 1] up 1\n[rank 1] saved 1\n');
  });

  test('each process of a preloaded pod reads its own rank, in a first start and in a successor', async () => {
    const script = `before=\${RANK-none}; json=$(cat "$MUSTER_ASSIGNMENT")
      field() { echo "$json" | sed "s/.*\\"$1\\":\\"\\([0-9]*\\).*/\\1/"; }
      echo "was $before, is $(field RANK) of $(field WORLD_SIZE) at $(field LOCAL_RANK)"; exec sleep 600`;
    await run('warm', { replicas: 2, chips: 2, processes: 'perChip', preload: true, script });
    const lines = (before: (rank: number) => number | string) =>
      [0, 1, 2, 3].map((rank) => `[rank ${rank}] was ${before(rank)}, is ${rank} of 4 at ${rank % 2}\n`);
    await prints(
      'warm',
      lines((rank) => rank),
    );
    await until('its successors', async () => (await reaches('warm', {})).successors.waiting === 2, PATIENCE_MS);
    await runtime().cluster.delete('pods', (await reaches('warm', {})).pods[0].name);
    await reaches('warm', { phase: 'Running', attempt: 2 });
    expect(
      await prints(
        'warm',
        lines(() => 'none'),
      ),
    ).not.toContain('[process');
  });
}
