// Both single binaries, installed on a host that has systemd and no Node. The tests run in order on that one host.
import { appendFileSync, copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { job, ROOT, until } from '../support/cluster.mjs';

const URL = 'https://127.0.0.1:7420';
const AWKWARD_DIR = '/srv/agent 100% $HOME';
const INSTALL_AGENT = `/mnt/muster-agent install --coordinator ${URL} --join-token-file - --simulate 910b:8 \
  --label rack=r1 --label row=2 --data-dir '${AWKWARD_DIR}' </srv/muster/join.token`;

let host: SystemdHost;

const muster = (args: string, input?: string) =>
  host.sh(`MUSTER_URL=${URL} MUSTER_TOKEN=$(cat /srv/muster/admin.token) /mnt/muster ${args}`, { input });
const get = async (what: string) => JSON.parse(await muster(`get ${what} -o json`));
const property = (unit: string, name: string) => host.sh(`systemctl show --value --property ${name} ${unit}`);
const podPids = () => host.sh('pgrep --uid muster-pod || true');

async function run(name: string, template: object) {
  await muster('apply -f -', JSON.stringify(job(name, template)));
  await until(`${name} to print`, async () => (await muster(`logs ${name}`)).includes('printed'));
  return muster(`logs ${name}`);
}

/** Does something that ends the agent, and waits until a new one serves the coordinator. */
async function replaceAgent(script: string) {
  const before = await property('muster-agent', 'MainPID');
  expect(before).not.toBe('0');
  await host.sh(script.replace('PID', before));
  await until('a new agent', async () => ![before, '0'].includes(await property('muster-agent', 'MainPID')));
  await until('it to connect', async () => (await get('host bed')).status.schedulable);
}

beforeAll(async () => {
  host = await SystemdHost.start();
  for (const name of ['muster', 'muster-agent']) copyFileSync(join(ROOT, 'dist/bin', name), join(host.sharedDir, name));
});
afterAll(() => host?.stop());

test('a bad install is refused with its cause', async () => {
  const refusal = async (args: string) => (await host.run(`/mnt/${args}`)).stderr;
  expect(await refusal('muster-agent install')).toContain('give --coordinator');
  expect(await refusal(`muster-agent install --coordinator ${URL} --cpu lots`)).toContain('must be cores');
  expect(await refusal(`muster-agent install --coordinator ${URL} --pod-user bob`)).toContain('no user named bob');
  expect(await refusal('muster install --data-dir /etc')).toContain('/etc holds other files');
  expect(await host.sh('systemctl list-unit-files --no-legend "muster*" || true')).toBe('');
  expect(await refusal(`muster-agent install --coordinator ${URL} --simulate lots`)).toMatch(/did not start:.*lots/s);
});

test('both install twice, as valid units that show no secret', async () => {
  await host.sh('echo "data-dir: /srv/muster" >/etc/muster.yaml');
  await host.sh('cd /etc; /mnt/muster install --lost-after 1m --listen 0.0.0.0:7420 --config muster.yaml');
  await host.sh('/mnt/muster install');
  await host.sh(`cmp /mnt/muster-agent /usr/local/bin/muster-agent-${process.arch}`);
  await host.sh(`${INSTALL_AGENT}; ${INSTALL_AGENT}`);
  await until('the host to join', async () => (await get('host bed')).status.schedulable);
  expect(JSON.stringify(await get('host bed'))).toMatch(/"rack":"r1".*"row":"2"/);
  await host.sh(`test -s '${AWKWARD_DIR}/credential.json'`);
  expect(await host.sh('ps -o user=,args= -C muster')).toMatch(/^muster .* serve --lost-after=1m/);

  await host.sh('systemd-analyze verify --recursive-errors=no /etc/systemd/system/muster*.service');
  await host.sh('systemd-analyze security --threshold=20 muster');
  expect(await host.sh('systemctl is-enabled muster muster-agent')).toBe('enabled\nenabled');
  const shown = await host.sh('ps axeww; systemctl cat muster muster-agent; journalctl');
  expect(shown).not.toContain(await host.sh('cat /srv/muster/join.token'));
});

test("pods run unprivileged, with their user's home and groups, away from the agent's secrets", async () => {
  const script = `id -un; id -Gn; touch ~/mine && echo $HOME; cat /proc/self/cgroup
    cat '${AWKWARD_DIR}/credential.json' /etc/muster-agent/join.token; echo printed; exec sleep 600`;
  const log = await run('train', { script, replicas: 2, chips: 4, recovery: { onDisconnect: 'keep' } });
  expect(log).toContain('/var/lib/muster-pod');
  expect(log).toMatch(/credential.json'?: Permission denied/);
  expect(log).toContain('join.token: Permission denied');
  expect(log).toContain('/system.slice/muster-pods.service/');
  expect(log).not.toContain('muster-agent.service');

  await host.sh('useradd --create-home --groups video alice');
  expect(await run('own', { script, user: 'alice' })).toMatch(/alice\n.*alice video\n.*\/home\/alice\n/);
});

test('doctor says whether the installed pod user can open the chips, and that this bed delegates no limits', async () => {
  await host.sh('mkdir -p /srv/root/dev; install -m 660 -g video /dev/null /srv/root/dev/davinci0');
  const doctor = async () => (await host.run('muster-agent doctor --vendor ascend --host-root /srv/root')).stdout;
  expect(await doctor()).toMatch(/problem +pod user +muster-pod cannot open .*davinci0; add it to the group video/);
  await host.sh('usermod -aG video muster-pod');
  const findings = await doctor();
  expect(findings).toMatch(/ok +pod user +pods run as muster-pod, who can open every chip/);
  expect(findings).toMatch(/warning +pod limits .*muster-pods.service, so not enforced: cpu and memory/);
});

test("a job's processes do not change while the agent is killed, restarted and upgraded", async () => {
  await muster('wait job train --for Running');
  await until('both ranks to settle', async () => (await host.sh('pgrep -c --uid muster-pod sleep')) === '2');
  const pids = await podPids();

  await replaceAgent('kill -9 PID');
  await replaceAgent('systemctl restart muster-agent');
  await replaceAgent('systemctl kill --signal KILL muster-agent');
  appendFileSync(join(host.sharedDir, 'muster-agent'), 'a later release');
  await replaceAgent('/mnt/muster-agent install');
  await host.sh(`cmp /mnt/muster-agent /proc/${await property('muster-agent', 'MainPID')}/exe`);
  await host.sh('systemctl restart muster');
  expect((await host.run('systemctl restart muster-pods')).code).not.toBe(0);

  await until('the host to return', async () => (await get('host bed')).status.schedulable);
  expect(await podPids()).toBe(pids);
  expect((await get('job train')).status).toMatchObject({ phase: 'Running', attempt: 1 });
});

test("the agent and its pods are in the host's mount namespace, after all those restarts", async () => {
  const pids = [1, await property('muster-agent', 'MainPID'), ...(await podPids()).split('\n')];
  const namespaces = (await host.sh(`readlink ${pids.map((pid) => `/proc/${pid}/ns/mnt`).join(' ')}`)).split('\n');
  expect(pids.length).toBeGreaterThan(3);
  expect(namespaces).toEqual(pids.map(() => namespaces[0]));
});

test('a mistaken change of flags leaves the agent running as it was', async () => {
  const pids = await podPids();
  const refusal = async (script: string) => (await host.run(script)).stderr;
  expect(await refusal(`/mnt/muster-agent install --coordinator ${URL}`)).toContain(`data folder "${AWKWARD_DIR}"`);
  expect(await refusal(INSTALL_AGENT.replace('910b:8', 'lots'))).toMatch(/previous one is running again:.*lots/s);
  await until('the host to return', async () => (await get('host bed')).status.schedulable);
  expect(await podPids()).toBe(pids);
});

test('the watchdog spares a working agent and replaces a frozen one', async () => {
  const pids = await podPids();
  const dropIn = '/etc/systemd/system/muster-agent.service.d/test.conf';
  await host.sh(`printf '[Service]\\nWatchdogSec=3\\nWatchdogSignal=SIGKILL\\n' >${dropIn}; systemctl daemon-reload`);
  await replaceAgent('systemctl restart muster-agent');
  const pid = await property('muster-agent', 'MainPID');
  const startedUs = Number(await property('muster-agent', 'ActiveEnterTimestampMonotonic'));
  const fedUs = async () => Number(await property('muster-agent', 'WatchdogTimestampMonotonic'));
  await until('a ping after the first deadline', async () => (await fedUs()) > startedUs + 3.5e6);
  expect(await property('muster-agent', 'MainPID')).toBe(pid);

  await replaceAgent('kill -STOP PID');
  expect(await podPids()).toBe(pids);
  await host.sh(`rm ${dropIn}`);
});

test('both uninstall twice, which ends the pods and keeps the data', async () => {
  await host.sh('for name in muster-agent muster-agent muster muster; do /mnt/$name uninstall; done');
  expect(await host.sh('pgrep -a "muster|sleep" || true')).toBe('');
  expect(
    await host.sh('find /etc/systemd /usr/local/bin /etc/muster-agent/* -name "*muster*" -o -name "*.token" || true'),
  ).toBe('');
  expect(await host.sh('systemctl list-units --all --no-legend "muster*"')).toBe('');
  await host.sh(`test -s /srv/muster/muster.db -a -s '${AWKWARD_DIR}/credential.json'`);
});
