import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hostProbe, probeContextOf } from './host-probe.ts';
import { WARNINGS_TO_STDERR } from './probe-command.ts';
import { readOnce } from './read-once.ts';

/** Above any that Linux gives out. */
const PID = 5_000_000;

test.each([
  [undefined, [{ pid: PID, name: 'python' }]],
  ['node-1', []],
])('a container that holds a TPU is a pod only on a Kubernetes node (%s)', async (kubernetesNode, foreignHolders) => {
  const hostRoot = mkdtempSync(join(tmpdir(), 'muster-root-'));
  onTestFinished(() => rmSync(hostRoot, { recursive: true }));
  const files = {
    'sys/bus/pci/devices/0000:00:04.0/vendor': '0x1ae0',
    'sys/bus/pci/devices/0000:00:04.0/device': '0x005e',
    'dev/accel0': '',
    [`proc/${PID}/comm`]: 'python',
    [`proc/${PID}/cgroup`]: '0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-2.scope',
    [`proc/${PID}/fd/0`]: '',
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(hostRoot, name)), { recursive: true });
    writeFileSync(join(hostRoot, name), text);
  }
  symlinkSync('/dev/accel0', join(hostRoot, `proc/${PID}/fd/3`));

  const flags = { vendor: 'tpu', hostRoot, kubernetesNode, probeTimeout: 20_000 } as const;
  const probe = hostProbe(flags, probeContextOf(flags, WARNINGS_TO_STDERR))!;
  expect(await readOnce(probe, flags.probeTimeout)).toMatchObject([{ foreignHolders }]);
});
