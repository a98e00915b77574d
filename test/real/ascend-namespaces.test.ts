// The installed agent on a host that looks like an Ascend one. Its `npu-smi` writes down the mount namespace of each
// call, which is what the driver goes by. The tests run in order on that one host.
import { execFileSync } from 'node:child_process';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ascendTable } from '../../packages/probes/src/test-machine.ts';
import { RELEASE } from '../beds/release.mjs';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { AGENT, Cluster, job, ROOT, until } from '../support/cluster.mjs';

const RUN_AGENT = '/mnt/node /mnt/muster-agent.cjs';
const UNIT = '/etc/systemd/system/muster-agent.service';
const RESTART = 'systemctl daemon-reload; systemctl restart muster-agent';
const NPU_SMI = '#!/bin/sh\nreadlink /proc/self/ns/mnt >>/srv/calls\n[ "$*" = info ] && cat /mnt/table\n';

let host: SystemdHost;
let cluster: Cluster;
let flags: string;
let hosts: string;

const agentPid = () => host.sh('systemctl show --value --property MainPID muster-agent');
const namespaceOf = (pid: string) => host.sh(`readlink /proc/${pid}/ns/mnt`);
const doctor = async (before = '') => (await host.run(`${before} ${RUN_AGENT} doctor --host-checks off`)).stdout;

async function startPod(name: string) {
  await cluster.apply(job(name, { script: 'echo $$; exec sleep 600', chips: 1, recovery: { onDisconnect: 'keep' } }));
  const [pod] = (await cluster.jobReaches(name, { phase: 'Running' })).pods;
  return (await until('its pid', () => cluster.podLog(pod.name))).trim();
}

beforeAll(async () => {
  [host, cluster] = await Promise.all([SystemdHost.start(), Cluster.start()]);
  await host.box.expose(new URL(cluster.url).port);
  copyFileSync(process.execPath, join(host.sharedDir, 'node'));
  copyFileSync(AGENT, join(host.sharedDir, 'muster-agent.cjs'));
  copyFileSync(join(cluster.dataDir, 'join.token'), join(host.sharedDir, 'join.token'));
  writeFileSync(join(host.sharedDir, 'table'), ascendTable({ 0: 'OK', 1: 'OK' }));
  await host.sh('cat >/usr/local/bin/npu-smi; chmod +x /usr/local/bin/npu-smi; mkdir /srv/root', { input: NPU_SMI });
  flags = `--coordinator ${cluster.url} --join-token-file /mnt/join.token --host-checks off --host-root /srv/root`;
  await host.sh(`${RUN_AGENT} install ${flags} --data-dir /srv/agent`);
  hosts = await namespaceOf('1');
});
afterAll(() => Promise.all([host?.stop(), cluster?.stop()]));

test("an upgrade leaves the last release's namespace, but not under pods that would lose their chips", async () => {
  const input = execFileSync('git', ['show', `${RELEASE}:deploy/systemd/muster-agent.service`], { cwd: ROOT });
  await host.sh(`cat >${UNIT}; sed -i s/^X-DataDir=/ReadWritePaths=/ ${UNIT}.d/10-install.conf; ${RESTART}`, { input });
  const old = await startPod('old');
  const pid = await agentPid();
  expect(await namespaceOf(old)).not.toBe(hosts);
  expect(await doctor()).toMatch(RegExp(`problem +mount namespace .*pid ${pid}\\) has a mount namespace of its own`));

  const refusal = async (args = '') => (await host.run(`${RUN_AGENT} install ${args}`)).stderr;
  expect(await refusal(flags)).toContain('data folder "/srv/agent"');
  await host.sh('mkdir -p /srv/root/proc/uda');
  expect(await refusal()).toContain('`muster drain` this host first');
  expect(await agentPid()).toBe(pid);

  await host.sh(`rmdir /srv/root/proc/uda; ${RUN_AGENT} install`);
  expect([await namespaceOf(await agentPid()), await namespaceOf(await startPod('new'))]).toEqual([hosts, hosts]);
  expect(await refusal(flags)).toContain('data folder "/srv/agent"');
  expect(await cluster.jobReaches('old', { phase: 'Running' })).toMatchObject({ attempt: 1 });
  expect(await doctor()).toMatch(/ok +mount namespace .*\nwarning +mount namespace +pods are outside/);
});

test('an agent that is given a namespace never calls the driver, and says why', async () => {
  await host.sh(`systemctl stop muster-agent; touch /dev/davinci0; : >/srv/calls
    printf '[Service]\\nPrivateTmp=yes\\n' >${UNIT}.d/override.conf; ${RESTART}`);
  await cluster.reaches('hosts', 'bed', { schedulable: false, probeError: /mount namespace of its own/ });
  expect(await host.sh(`cat /srv/calls; pgrep --parent ${await agentPid()} --full watch-dcmi || true`)).toBe('');

  await host.sh(`rm ${UNIT}.d/override.conf; ${RESTART}`);
  await cluster.reaches('hosts', 'bed', { schedulable: true, probeError: null });
});

test('doctor in a namespace of its own judges the service, and keeps off the driver itself', async () => {
  const findings = await doctor('unshare --mount');
  expect(findings).toMatch(/ok +mount namespace .* is in the host's mount namespace/);
  expect(findings).toMatch(/problem +chips +muster-agent has a mount namespace of its own/);
  expect(findings).not.toContain('DCMI');
  expect(await host.sh('sort -u /srv/calls')).toBe(hosts);
});
