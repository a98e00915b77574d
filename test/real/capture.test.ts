// `doctor --capture` and `probe --replay`, and chips that strangers hold or that only PCI lists, on the built agent.
import { spawn, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { drawTable, HEAVY, LAYOUTS } from '../../packages/probes/src/ascend/test-tables.ts';
import { GpuHost } from '../../packages/probes/src/nvidia/test-gpus.ts';
import { TestMachine } from '../../packages/probes/src/test-machine.ts';
import { AGENT, job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

const UUID = 'GPU-926ecdb0-51f3-4c2a-9d3e-0a1b2c3d4e5f';
const agent = (...args: string[]) => spawnSync(process.execPath, [AGENT, ...args], { encoding: 'utf8' });

/** The replay happens once the host is gone. */
function captureAndReplay(host: TestMachine) {
  const file = host.path('capture.json');
  const live = agent('probe', '--json', '--host-root', host.root);
  const doctor = agent('doctor', '--host-root', host.root, '--data-dir', host.root, '--dcmi=off', '--capture', file);
  for (const name of ['bin', 'sys', 'dev']) spawnSync('rm', ['-rf', host.path(name)]);
  return {
    live,
    doctor,
    file,
    saved: readFileSync(file, 'utf8'),
    replayed: agent('probe', '--json', '--replay', file),
  };
}

it("replays an NVIDIA host's chips, Xids, ports and missing GPU, without what identifies it", () => {
  const host = new GpuHost();
  host.show({ uuid: UUID }, { gpu_recovery_action: 'Reset' });
  host.pciDevice('0000:9a:00.0', { vendor: '0x10de', class: '0x030200' });
  host.write('sys/class/infiniband/mlx5_0/ports/1/state', '4: ACTIVE\n');
  host.kernelSays(
    `NVRM: GPU at PCI:0000:1b:00: ${UUID}`,
    'NVRM: GPU Board Serial Number: 1324321098765',
    'NVRM: Xid (PCI:0000:1b:00): 79, GPU has fallen off the bus.',
    'audit: ada logged in',
  );
  const { live, doctor, saved, replayed, file } = captureAndReplay(host);
  expect(doctor).toMatchObject({ status: 1, stdout: expect.stringMatching(/problem +PCI .*0000:9a:00.0/) });
  expect(doctor.stdout).toMatch(/warning +kernel log +since boot: chip 0 had XID79/);
  expect(saved).not.toMatch(/926ecdb0|1324321098765|logged in/);
  const [first, second] = JSON.parse(live.stdout).chips;
  const uuid = expect.stringMatching(/^GPU-0{8}-/);
  expect(JSON.parse(replayed.stdout)).toMatchObject({
    chips: [{ ...first, uuid }, second],
    events: [{ code: 'XID79', uuid }],
    conditions: [{ name: 'pci/missing-nvidia' }],
    ports: [{ name: 'mlx5_0:1', isUp: true }],
  });
  expect(agent('probe', '--replay', file).stdout).toMatch(/GPU_NEEDS_RESET.*\nchip 0 had XID79/);
});

it("replays an Ascend host's codes and links, with other addresses", () => {
  const host = new TestMachine();
  host.write('table', drawTable(LAYOUTS['910B']).replace('OK', 'Alarm'));
  host.tool(
    'npu-smi',
    `case "$*" in info) cat table;; *health*) printf 'Health Status : Alarm\\nError Code : 80E01801\\n';; *) exit 215;; esac`,
  );
  host.tool('hccn_tool', `printf 'link status: UP\\nnet health status: Success\\nipaddr:10.77.1.%s\\n' "$2"`);
  const { live, saved, replayed } = captureAndReplay(host);
  expect(saved).not.toContain('10.77.1');
  const { chips } = JSON.parse(live.stdout);
  expect(chips[0]).toMatchObject({ codes: [{ code: '80E01801' }], networkUp: true, deviceIp: '10.77.1.0' });
  const deviceIp = expect.stringMatching(/^198\.18\./);
  expect(JSON.parse(replayed.stdout).chips).toEqual(chips.map((chip: object) => ({ ...chip, deviceIp })));
});

it('replays a TPU host, and a probe that failed', () => {
  const tpus = new TestMachine();
  for (const at of [4, 5]) tpus.vfioTpu(`0000:00:0${at}.0`, '0x006f', at);
  tpus.remove('dev/vfio/5');
  const { live, replayed } = captureAndReplay(tpus);
  expect(JSON.parse(replayed.stdout).chips).toEqual(JSON.parse(live.stdout).chips);
  expect(replayed.stdout).toContain('UNKNOWN');

  const broken = new TestMachine();
  broken.tool('npu-smi', 'echo "dcmi module initialize failed. ret is -8005"; exit 187');
  broken.kernelSays('XFS (sda2): Log I/O Error Detected. Shutting down filesystem');
  const failed = captureAndReplay(broken);
  expect(failed.replayed.stdout).toContain('kernel/file-system-shutdown');
  expect(failed.replayed).toMatchObject({ status: 1, stderr: failed.live.stderr });
  expect(failed.live.stderr).toContain('-8005');
});

it('refuses a file that is no capture', () => {
  const host = new TestMachine();
  host.write('cut', '{"format": "muster-capture/1", "calls": [');
  expect(agent('probe', '--replay', host.path('cut'))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('not a whole file of'),
  });
});

it("keeps new work off chips that strangers hold until they let go, and not off a pod's own", async () => {
  const stranger = spawn('sleep', ['600']);
  onTestFinished(() => void stranger.kill());
  const gpus = new GpuHost();
  gpus.show({ 'memory.used': '80000' }, { 'memory.used': '500' }, {});
  gpus.write('apps', `echo 'GPU-1, ${stranger.pid}, 490, sleep'`);
  const npus = new TestMachine();
  npus.write('table', drawTable(LAYOUTS['910B'], undefined, [`| 0  0 | ${stranger.pid} | sleep | 117 |`, HEAVY]));
  npus.tool('npu-smi', '[ "$*" = info ] && cat table');

  const { cluster } = await startFleet();
  for (const [vendor, host] of [
    ['nvidia', gpus],
    ['ascend', npus],
  ] as const) {
    const env = { PATH: host.path('bin') + delimiter + process.env.PATH };
    await cluster.addHost(vendor, {
      args: ['--host-root', host.root, '--vendor', vendor, '--probe-interval', '100ms'],
      env,
    });
  }
  const healthOn = async (name: string) => (await cluster.get('hosts', name)).status.chips.map(({ health }) => health);
  expect(await healthOn('ascend')).toEqual(['Degraded', 'Healthy', 'Healthy', 'Healthy']);
  await cluster.apply(
    job('train', { chips: 1, script: 'exec sleep 600', hostSelector: { 'muster.dev/host': 'nvidia' } }),
  );
  expect((await cluster.jobReaches('train', { phase: 'Running' })).pods[0].chips).toEqual([2]);

  gpus.write('apps', '');
  gpus.show({}, {}, { 'memory.used': '80000' });
  await until('every GPU to be healthy', async () => (await healthOn('nvidia')).join() === 'Healthy,Healthy,Healthy');
});
