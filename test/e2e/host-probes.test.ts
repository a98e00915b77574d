// Agents that run the TPU and NVIDIA probes and the operator's checks.
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { AGENT, job, replaceFile, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { addNvidiaHost, addTpuHost } from '../support/other-vendors.mjs';

const recovery = { mode: 'force' };

it('moves a job off a TPU whose node has vanished', async () => {
  const { cluster, ledger } = await startFleet();
  const tpu = await addTpuHost(cluster, 'a');
  const [{ chips }] = await ledger.run('train', { chips: 1, recovery });
  tpu.loseNode(chips[0]);
  expect((await ledger.running('train', 2))[0].chips).not.toEqual(chips);
  expect((await cluster.get('jobs', 'train')).status.retriesLeft).toBe(3);
});

it('moves a job off a GPU on a fatal Xid, which a restarted agent does not count again', async () => {
  const { cluster } = await startFleet();
  const gpus = await addNvidiaHost(cluster, 'a');
  const script = `echo "$CUDA_VISIBLE_DEVICES" >> ${cluster.dir}/seen; exec sleep 600`;
  await cluster.apply(job('train', { chips: 1, recovery, script }));
  const [chip] = (await cluster.jobReaches('train', { phase: 'Running' })).pods[0].chips;
  await until('the first attempt', () => cluster.read('seen'));

  gpus.kernelSays(`NVRM: Xid (PCI:0000:1${chip}:00): 79, pid=1, GPU has fallen off the bus.`);
  await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3, reason: /XID79/ });
  await until('both attempts', () => cluster.read('seen') === `${chip}\n${1 - chip}\n`);

  await cluster.kill(cluster.agents.get('a').process);
  cluster.startAgent('a');
  gpus.kernelSays(`NVRM: Xid (PCI:0000:1${1 - chip}:00): 63, pid=1, Row Remapper: New row marked`);
  const codes = async () =>
    (await cluster.get('hosts', 'a')).status.chips.map(({ faults }) => faults.map(({ code }) => code));
  await until('the later Xid', async () => (await codes())[1 - chip].includes('XID63'));
  expect((await codes())[chip]).toEqual(['XID79']);
});

it("stops new work when an operator's check exits 1 or breaks, and moves work only when it exits 100", async () => {
  const { cluster, ledger } = await startFleet();
  const folder = join(cluster.dir, 'checks');
  const status = join(cluster.dir, 'status');
  mkdirSync(folder);
  writeFileSync(join(folder, 'fabric'), `#!/bin/sh\necho 'port 2 is slow'\nexit "$(cat ${status})"\n`, { mode: 0o755 });
  replaceFile(status, '0');
  await cluster.addHost('a', { args: ['--simulate', '910b:8', '--check-dir', folder, '--check-interval', '100ms'] });
  const ranks = await ledger.run('train', { chips: 8, recovery });
  await cluster.addHost('b');

  for (const [code, schedulable] of [
    ['1', false],
    ['0', true],
    ['7', false],
  ] as const) {
    replaceFile(status, code);
    await cluster.reaches('hosts', 'a', { schedulable });
  }
  expect(ledger.alive()).toEqual(ranks);

  replaceFile(status, '100');
  expect(await ledger.running('train', 2)).toMatchObject([{ host: 'b' }]);
  expect((await cluster.get('jobs', 'train')).status.reason).toContain('port 2 is slow');
  expect(
    spawnSync(process.execPath, [AGENT, 'doctor', '--simulate', 'v4:4', '--check-dir', folder], { encoding: 'utf8' }),
  ).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/4 × simulated tpu v4\nproblem +host checks +check fabric: port 2 is slow/),
  });
});
