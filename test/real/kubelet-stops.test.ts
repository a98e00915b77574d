// How programs in real containers are asked to stop. They write what they hear to a folder that outlives their pods.
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { IMAGE, startKubelet } from '../beds/kubelet.mjs';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { Cluster, job, until } from '../support/cluster.mjs';
import { CORE } from '../support/kubernetes-fixture.ts';

const PATIENCE_MS = 90_000;
const PYTHON = process.env.MUSTER_TEST_PYTHON;
const SYSTEM = ['/usr', '/lib', '/lib64'].filter(existsSync);

/** Saves for $1 seconds on $2, unless its helper has been signalled. A copy of busybox runs it, and so passes for no shell. */
const TRAINER = `#!./ash
sleep 600 & helper=$!
save() {
  sleep $1
  seq \${PRINTS:-0} || exit
  grep -q 'State:.S' /proc/$helper/status && echo "saved $RANK" >>$NOTES
  exit 143
}
trap "save $1" \${2:-TERM}
echo up >>$NOTES
wait`;
/** As torchrun does, it soon kills its rank. */
const LAUNCHER = `#!/bin/sh
"$@" & rank=$!
trap 'kill -KILL $rank' TERM
wait`;
const BYSTANDER = `trap 'echo bystander $0 >>$NOTES' USR1; echo up >>$NOTES; while :; do sleep 600 & wait; done`;
const TORCH_TRAINER = `import os, signal, sys, time
import torch

asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
def note(line):
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(line + "\\n")

batches = iter(torch.utils.data.DataLoader(range(10**9), num_workers=1))
next(batches)
note("up")
while not asked:
    time.sleep(0.1)
time.sleep(35 if os.environ["RANK"] == "0" else 33)
for _ in range(10):
    next(batches)
note("saved " + os.environ["RANK"])
`;

let bed: KubernetesBed;
let cluster: Cluster;
let jobs = 0;

beforeAll(async () => {
  bed = await KubernetesBed.start({ controllerManager: false });
  await startKubelet(bed, 'real');
  mkdirSync(bed.file('shared'));
  copyFileSync('/bin/busybox', bed.file('shared/ash'));
  const programs = { train: TRAINER, torchrun: LAUNCHER, 'train.py': TORCH_TRAINER };
  for (const [name, text] of Object.entries(programs)) writeFileSync(bed.file(`shared/${name}`), text, { mode: 0o755 });
  cluster = await Cluster.start({ serveArgs: ['--kubeconfig', bed.kubeconfig, '--lost-after', '10m'] });
  await cluster.addHost('real', { args: ['--simulate', '910b:8', '--kubernetes-node', 'real'] });
});
afterEach(async () => {
  for (const { metadata } of await cluster.list('jobs')) await cluster.delete('jobs', metadata.name);
});
afterAll(async () => {
  await cluster?.stop();
  await bed?.stop();
});

/** Runs a job until `ups` programs have said so. Its grace outlasts the test, so a stop that ends was not a kill. */
async function start({ recovery = {}, spec = {}, container = {}, sidecars = [], folders = [], ups = 1, ...fields }) {
  const name = `job${++jobs}`;
  const file = bed.file(`shared/${name}`);
  writeFileSync(file, '');
  const paths = [bed.file('shared'), ...folders];
  const common = {
    imagePullPolicy: 'Never',
    workingDir: paths[0],
    env: [{ name: 'NOTES', value: file }],
    volumeMounts: paths.map((mountPath, index) => ({ name: `v${index}`, mountPath, readOnly: index > 0 })),
  };
  const podTemplate = {
    spec: {
      automountServiceAccountToken: false,
      containers: [container, ...sidecars].map((each) => ({ ...common, ...each })),
      volumes: paths.map((path, index) => ({ name: `v${index}`, hostPath: { path } })),
      ...spec,
    },
  };
  await cluster.apply(
    job(name, { image: IMAGE, podTemplate, recovery: { graceSeconds: 600, ...recovery }, ...fields }),
  );
  const notes = () => readFileSync(file, 'utf8').split('\n').filter(Boolean);
  await until('it to start', () => notes().filter((line) => line === 'up').length >= ups, PATIENCE_MS);
  async function stop() {
    await cluster.delete('jobs', name);
    const isGone = async () => (await cluster.list('pods')).every(({ spec }) => spec.owner.name !== name);
    await until('its pods to go', isGone, PATIENCE_MS);
    return notes().filter((line) => line !== 'up');
  }
  return { name, stop };
}

const NEXT = 'echo next line >>$NOTES';

test.each([
  ['is the command', { command: ['./train', '3'] }],
  ['is under a script that forwards nothing', { script: `./train 3 | cat; ${NEXT}` }],
  ['is in the background of a script', { script: `./train 3 & wait; ${NEXT}` }],
  ['is under a launcher', { command: ['./torchrun', './train', '3'] }],
  ['is under a launcher, after a setup', { setup: 'true', script: `./torchrun ./train 3; ${NEXT}` }],
  ['wants another signal', { command: ['./train', '3', 'USR1'], recovery: { signal: 'SIGUSR1' } }],
  ['wants SIGINT, which shells catch', { script: `./train 3 INT; ${NEXT}`, recovery: { signal: 'SIGINT' } }],
  ['is in the background of a script whose trap only waits', { script: `trap wait TERM; ./train 1 & wait` }],
  ['is under a launcher that a trap waits for', { script: `trap 'kill $!; wait' TERM; ./torchrun ./train 1 & wait` }],
  ['is under a launcher in a script with a trap', { script: `trap exit TERM; ./torchrun ./train 1; ${NEXT}` }],
  ['is under two scripts, the outer with a trap', { script: `trap exit TERM; sh -c './train 1; true'; ${NEXT}` }],
  ['is under a script that a trap waits for', { script: `trap 'kill $!; wait' TERM; sh -c './train 1; true' & wait` }],
  ["hears it from its script's trap", { script: `./train 3 USR2 & trap 'kill -USR2 $!; wait; exit' TERM; wait` }],
])('a trainer saves, and its helper lives meanwhile, when it %s', async (_title, fields) => {
  expect(await (await start(fields)).stop()).toEqual(['saved 0']);
});

test.each([
  ['ahead of a filter that catches the signal', './train 1 | cat | gzip >$NOTES.gz'],
  ['in a script whose output goes to one', 'exec > >(gzip >$NOTES.gz); ./train 1; true'],
  [
    'under a trap, in such a script',
    `exec > >(gzip >$NOTES.gz); trap 'kill -USR2 $!; wait $!' TERM; ./train 1 USR2 & wait`,
  ],
  ['behind a feeder that catches the signal', 'gzip </dev/zero | ./train 1'],
  ['under a slow trap', `trap 'p=$!; sleep 0.3; kill $p; wait' TERM; ./train 1 & wait`],
  ['under a script with a trap on exit', `trap 'kill $!; wait' TERM; bash -c 'trap : EXIT; ./train 1; true' & wait`],
  ['under traps on TERM and on exit', `trap 'kill -USR2 $!; wait' TERM; trap : EXIT; ./train 1 USR2 & wait`],
  ['in a loop that reads its output', 'while read -r line; do :; done < <(./train 1)'],
  ['on the terminal of `script`', 'script -qefc "./train 1; true" /dev/null'],
])('a trainer prints more than a pipe holds while it saves %s', async (_title, script) => {
  const env = { PATH: '/usr/bin', PRINTS: '30000' };
  const { stop } = await start({ folders: SYSTEM, env, command: ['bash', '-c', `bash -c "$0"; true`, script] });
  expect(await stop()).toEqual(['saved 0']);
});

test("a script's trap runs once, after the save", async () => {
  const { stop } = await start({ script: `trap 'echo trap >>$NOTES; sleep 1; exit' TERM; sh train 1; ${NEXT}` });
  expect(await stop()).toEqual(['saved 0', 'trap']);
});

test.each([
  ['TERM', `trap 'echo cleaned >>$NOTES' EXIT; ./train 1 & wait; ${NEXT}`],
  ['INT', `trap 'echo cleaned >>$NOTES' EXIT; ./train 1 INT 2>&1 | tee /dev/null; ${NEXT}`],
])("with the machine's sh, bash's trap on exit runs after a save on %s", async (signal, script) => {
  const fields = { folders: SYSTEM, env: { PATH: '/usr/bin' }, recovery: { signal: `SIG${signal}` } };
  const { stop } = await start({ ...fields, command: ['bash', '-c', script] });
  expect(await stop()).toEqual(['saved 0', 'cleaned']);
});

test('each process of a pod with one for each chip saves, though another has long ended', async () => {
  const { stop } = await start({ chips: 2, processes: 'perChip', script: 'exec ./train $((RANK * 4))', ups: 2 });
  expect(await stop()).toEqual(['saved 0', 'saved 1']);
});

test.each([{}, { hostPID: true }])('no other container is signalled, with %o', async (spec) => {
  const neighbour = await start({ spec, command: ['sh', '-c', BYSTANDER, 'pod'] });
  const sidecars = [{ name: 'side', image: IMAGE, command: ['sh', '-c', BYSTANDER, 'sidecar'] }];
  const recovery = { signal: 'SIGUSR1' };
  const { stop } = await start({ spec, sidecars, recovery, script: `./train 1 USR1; ${NEXT}`, ups: 2 });
  expect([await stop(), await neighbour.stop()]).toEqual([['saved 0'], []]);
});

test("a podTemplate's own hook is kept", async () => {
  const lifecycle = { preStop: { exec: { command: ['sh', '-c', 'echo own hook >>$NOTES'] } } };
  const { stop } = await start({ command: ['./train', '0'], container: { lifecycle } });
  expect(await stop()).toEqual(['own hook', 'saved 0']);
});

test('a job that is always stopped by force has no hook to wait for', async () => {
  const { name } = await start({ command: ['./train', '0'], recovery: { mode: 'force' } });
  const [pod] = await bed.list(`${CORE}/pods?labelSelector=muster.dev/job=${name}`);
  expect(pod.spec.containers[0].lifecycle).toBeUndefined();
});

test('without sh, the command gets SIGTERM', async () => {
  const { stop } = await start({ script: 'rm /bin/sh; exec ash ./train 1', recovery: { signal: 'SIGUSR1' } });
  expect(await stop()).toEqual(['saved 0']);
});

test('a program that exits 0 when the kubelet ends its pod has not succeeded', async () => {
  const { name } = await start({ chips: 8, script: `trap 'exit 0' TERM; echo up >>$NOTES; sleep 600 & wait` });
  await cluster.jobReaches(name, { phase: 'Running' }, PATIENCE_MS);
  // The kubelet makes room for a critical pod in the way that it ends pods at a shutdown.
  const resources = { limits: { 'huawei.com/Ascend910': '8' } };
  await bed.api('POST', `${CORE}/pods`, {
    metadata: { name: 'critical' },
    spec: {
      nodeName: 'real',
      hostNetwork: true,
      restartPolicy: 'Never',
      automountServiceAccountToken: false,
      priorityClassName: 'system-node-critical',
      containers: [{ name: 'main', image: IMAGE, imagePullPolicy: 'Never', command: ['true'], resources }],
    },
  });
  const { status } = await until('an incident', () => cluster.get('incidents', `${name}-1`), PATIENCE_MS);
  expect(status.faults[0].message).toMatch(/the kubelet ended it: .*preempted/);
  expect(await cluster.jobReaches(name, { phase: 'Running' }, PATIENCE_MS)).toMatchObject({ retriesLeft: 3 });
});

test.skipIf(!PYTHON)('ranks with DataLoader workers save under torchrun for longer than its 30 s', async () => {
  const folders = [...SYSTEM, dirname(dirname(PYTHON))];
  const command = [PYTHON, '-m', 'torch.distributed.run', 'train.py'];
  const { stop } = await start({ chips: 2, command, folders, ups: 2, env: { PET_MASTER_ADDR: '127.0.0.1' } });
  expect((await stop()).sort()).toEqual(['saved 0', 'saved 1']);
});
