import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { confinementOf } from './confinement.ts';
import { whyDriverMisjudges } from './driver-rule.ts';

const HOST = '24 1 253:0 / / rw,relatime shared:1 - ext4 /dev/vda rw\n';
const SANDBOX = '310 309 253:0 / / rw master:1 - ext4 /dev/vda rw\n311 310 253:0 /usr /usr ro - ext4 /dev/vda rw\n';
const CONTAINER = '800 700 0:91 / / rw - overlay overlay rw\n801 800 253:0 / /host ro - ext4 /dev/vda rw\n';
const memory = (mode: string) => `802 800 0:33 / /sys/fs/cgroup/memory ${mode},nosuid - cgroup cgroup rw,memory\n`;

const ALL = '000001ffffffffff';
const DOCKERS_DEFAULT = '00000000a80425fb';
const WITHOUT_SYS_MODULE = '000001fffffeffff';

const AGENT = { onKubernetes: false, changesUser: true };
const COMMAND = { onKubernetes: false, changesUser: false };
const CHART = { onKubernetes: true, changesUser: false };

function verdictOn({ mounts, init = HOST, capabilities = ALL, users = '   0   0 4294967295\n', user = AGENT }) {
  const proc = mkdtempSync(join(tmpdir(), 'muster-proc-'));
  onTestFinished(() => rmSync(proc, { recursive: true }));
  for (const pid of ['1', '7']) mkdirSync(join(proc, pid));
  if (init) writeFileSync(join(proc, '1/mountinfo'), init);
  const files = { mountinfo: mounts, status: `CapPrm:\t${ALL}\nCapEff:\t${capabilities}\n`, uid_map: users };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(proc, '7', name), text);
  return whyDriverMisjudges(confinementOf(7, proc), user);
}

test.each(
  Object.entries({
    'the installed agent': { mounts: HOST, capabilities: WITHOUT_SYS_MODULE },
    "a user's agent, from whom PID 1 is hidden": { mounts: HOST, init: '', capabilities: '0' },
    'an agent in a container that was given chips': { mounts: CONTAINER, init: CONTAINER, capabilities: '0' },
    "the same, with the host's processes": { mounts: CONTAINER, capabilities: DOCKERS_DEFAULT },
    "the chart's agent": { mounts: CONTAINER + memory('rw'), user: CHART },
    "the chart's agent on a kernel with 38 capabilities": {
      mounts: CONTAINER,
      capabilities: '3fffffffff',
      user: CHART,
    },
    "root's command in a sandbox": { mounts: SANDBOX, user: COMMAND },
  }),
)('%s may call the driver', (_who, process) => {
  expect(verdictOn(process)).toBeNull();
});

test.each([
  ['a hardened unit', { mounts: SANDBOX, capabilities: WITHOUT_SYS_MODULE }, 'mount namespace of its own'],
  ['a sandbox whose pods would lack its privileges', { mounts: SANDBOX }, 'mount namespace of its own'],
  ["a user's command in a sandbox", { mounts: SANDBOX, capabilities: '0', user: COMMAND }, 'namespace of its own'],
  ['a pod that lacks a capability', { mounts: CONTAINER, capabilities: WITHOUT_SYS_MODULE, user: CHART }, 'not fully'],
  ['a pod with users of its own', { mounts: CONTAINER, users: '0 65536 65536\n', user: CHART }, 'not fully'],
  ['a pod with read-only cgroups', { mounts: CONTAINER + memory('ro'), user: CHART }, 'not fully'],
  ["another user in the chart's pod", { mounts: CONTAINER, user: { ...CHART, changesUser: true } }, 'must stay root'],
])('%s may not', (_who, process, cause) => {
  expect(verdictOn(process)).toContain(cause);
});
