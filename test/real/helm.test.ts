import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { ApiProxy } from '../beds/api-proxy.mjs';
import { CHART, helm, installChart } from '../beds/chart.mjs';
import { BIN, KubernetesBed } from '../beds/kubernetes.mjs';
import { SimulatedKubelets } from '../beds/simulated-kubelets.mjs';
import { Cluster, ROOT, until } from '../support/cluster.mjs';
import { IMAGE, kubectlApply } from '../support/custom-resources.mjs';
import { containerJob } from '../support/kubernetes-fixture.ts';

const LEASE = '/apis/coordination.k8s.io/v1/namespaces/muster/leases/muster';
const SECRET = '/api/v1/namespaces/muster/secrets/muster-trust';
const BUDGETS = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
const COORDINATOR = '/apis/apps/v1/namespaces/muster/statefulsets/muster';
const RBAC = '/apis/rbac.authorization.k8s.io/v1';
let bed: KubernetesBed;
let token: string;

beforeAll(async () => {
  bed = await KubernetesBed.start({ controllerManager: false });
  token = await installChart(bed);
});
afterAll(() => bed?.stop());

test('the service account has the role of the manual, and an upgrade keeps the trust', async () => {
  const { rules } = await bed.api('GET', '/apis/rbac.authorization.k8s.io/v1/clusterroles/muster:muster-coordinator');
  expect(rules).toEqual(parse(readFileSync(join(ROOT, 'examples/kubernetes/role.yaml'), 'utf8')).rules);
  const { data } = await bed.api('GET', SECRET);
  await helm(bed, `upgrade muster ${CHART} --set 'agent.hostPaths={/usr/local/Ascend}' --set agent.env.LEVEL=3`);
  expect((await bed.api('GET', SECRET)).data).toEqual(data);
});

test("the chart's commands start a coordinator that its agent joins and its monitor can scrape", async () => {
  const podOf = async (path) => (await bed.api('GET', `/apis/apps/v1/namespaces/muster/${path}`)).spec.template.spec;
  const [coordinator, agent] = [await podOf('statefulsets/muster'), await podOf('daemonsets/muster-agent')];
  expect(agent.hostPID).toBe(true);
  for (const folder of ['trust', 'data', 'agent']) mkdirSync(bed.file(folder));
  for (const [name, value] of Object.entries((await bed.api('GET', SECRET)).data)) {
    writeFileSync(bed.file(`trust/${name}`), value, 'base64');
  }
  const kubeconfig = bed.writeKubeconfig('chart.kubeconfig', { token });
  /** What a pod's mounts, variables and network would give. */
  const asHere = (words, data, url = '') =>
    words.map((word) =>
      word
        .replace(/\/(data|trust)\b/g, (_, folder) => bed.file(folder === 'data' ? data : folder))
        .replace('=/host', '=/')
        .replace('$(NODE)', 'a')
        .replace('$(NODE_ADDRESS)', '127.0.0.1')
        .replace('0.0.0.0:7420', '127.0.0.1:0')
        .replace('--in-cluster', `--kubeconfig=${kubeconfig}`)
        .replace(/(?<=--coordinator=).*/, url),
    );
  const start = (program, args) => {
    const child = spawn(process.execPath, [join(ROOT, 'dist', program), ...args], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exited = once(child, 'exit');
    onTestFinished(async () => {
      child.kill();
      await exited;
    });
    return child;
  };
  const [shell, ...script] = asHere(coordinator.initContainers[0].command, 'data');
  execFileSync(shell, script);
  const [main] = coordinator.containers;
  const [url] = /https:\S+/.exec(await once(start('muster.cjs', asHere(main.args, 'data')).stdout, 'data'));
  await bed.addNode('a');
  start('muster-agent.cjs', [...asHere(agent.containers[0].args, 'agent', url), '--simulate=910b:8']);

  const rendered = await helm(
    bed,
    `template muster ${CHART} --set metrics.tokenSecret=scraper -s templates/metrics.yaml`,
  );
  const [endpoint] = parseAllDocuments(rendered)[0].toJS().spec.endpoints;
  const read = async (path, bearer) => {
    const tls = {
      ca: readFileSync(bed.file(`trust/${endpoint.tlsConfig.ca.secret.key}`)),
      servername: endpoint.tlsConfig.serverName,
    };
    const [response] = await once(
      get(url + path, { ...tls, headers: bearer && { authorization: `Bearer ${bearer}` } }),
      'response',
    );
    return { status: response.statusCode, body: await text(response) };
  };
  for (const probe of [main.startupProbe, main.livenessProbe, main.readinessProbe]) {
    expect((await read(probe.httpGet.path)).status).toBe(200);
  }
  const env = {
    MUSTER_URL: url,
    MUSTER_TOKEN: readFileSync(bed.file('data/admin.token'), 'utf8').trim(),
    XDG_CONFIG_HOME: bed.box.dir,
  };
  const create = [join(ROOT, 'dist/muster.cjs'), 'token', 'create', 'prometheus', '--role', 'viewer'];
  const viewer = execFileSync(process.execPath, create, { env, encoding: 'utf8' }).trim();
  await until('the host', async () => JSON.parse((await read('/api/v1/hosts/a', viewer)).body).status.schedulable);
  expect(await read(endpoint.path, viewer)).toMatchObject({
    status: 200,
    body: expect.stringContaining('# TYPE muster_'),
  });
});

test('one coordinator acts at a time, and one that was frozen past its lease writes nothing more', async () => {
  const start = async (name) => {
    const proxy = await ApiProxy.start(bed);
    const kubeconfig = bed.writeKubeconfig(name, { port: proxy.port, token });
    const starting = Cluster.start({ serveArgs: ['--kubeconfig', kubeconfig, '--lease', 'muster/muster'] });
    onTestFinished(() => starting.then((cluster) => cluster.stop()).finally(() => proxy.close()));
    return { proxy, starting };
  };
  const first = await start('first');
  const leader = await first.starting;
  const second = await start('second');
  let reads = 0;
  second.proxy.spoil = () => {
    reads++;
  };
  await until('the second to have asked twice', () => reads > 1);
  expect(second.proxy.writes).toEqual([]);

  leader.coordinator.kill('SIGSTOP');
  await kubectlApply(bed, containerJob('train'));
  const successor = await second.starting;
  await successor.jobReaches('train', { phase: 'Pending' });
  first.proxy.writes.length = 0;
  leader.coordinator.kill('SIGCONT');
  expect(await once(leader.coordinator, 'exit')).toEqual([1, null]);
  expect(leader.log('coordinator')).toMatch(/lost the lease muster\/muster/);
  expect(first.proxy.writes).toEqual([]);

  successor.coordinator.kill('SIGTERM');
  expect(await once(successor.coordinator, 'exit')).toEqual([0, null]);
  expect((await bed.api('GET', LEASE)).spec.holderIdentity).toBe('');
});

test('a new storage size leaves the volume as it is, and says how to expand it', async () => {
  const claimsOf = async () => (await bed.api('GET', COORDINATOR)).spec.volumeClaimTemplates;
  const before = await claimsOf();
  const notes = await helm(
    bed,
    `upgrade muster ${CHART} --set coordinator.storage.size=20Gi,coordinator.storage.className=fast`,
  );
  expect(await claimsOf()).toEqual(before);
  expect(notes).toMatch(/keeps its size of 10Gi[^]*patch pvc data-muster-0 .*20Gi/);
});

test("the manual's step puts a new join token in the Secret", async () => {
  const [step] = /echo "stringData.*/.exec(readFileSync(join(ROOT, 'docs/helm.md'), 'utf8'));
  await bed.box.sh(`PATH=${BIN}:$PATH; export KUBECONFIG=kubeconfig KUBECACHEDIR=cache; token=new.ca-1; ${step}`);
  expect(atob((await bed.api('GET', SECRET)).data['join.token'])).toBe('new.ca-1');
});

test("the GPU Operator's values give the agent its runtime and every GPU, without a request for one", async () => {
  const values = join(ROOT, 'examples/kubernetes/gpu-operator-values.yaml');
  const { spec } = parse(await helm(bed, `template muster ${CHART} -f ${values} -s templates/agent.yaml`)).spec
    .template;
  expect(spec).toMatchObject({ runtimeClassName: 'nvidia', nodeSelector: { 'nvidia.com/gpu.present': 'true' } });
  expect(spec.tolerations).toContainEqual({ operator: 'Exists' });
  expect(spec.containers[0].env).toContainEqual({ name: 'NVIDIA_VISIBLE_DEVICES', value: 'all' });
  expect(JSON.stringify(spec.containers[0].resources)).not.toContain('nvidia');
});

test("the command of the uninstall hook, with the hook's rights, removes Muster's marks and no others", async () => {
  const rendered = await helm(bed, `template muster ${CHART} -s templates/leave-cluster.yaml`);
  const objects = parseAllDocuments(rendered).map((each) => each.toJS());
  expect(new Set(objects.map(({ metadata }) => metadata.annotations['helm.sh/hook']))).toEqual(
    new Set(['post-delete']),
  );
  writeFileSync(bed.file('hook.yaml'), rendered);
  await bed.kubectl('-n muster create -f hook.yaml');
  const kept = { key: 'nvidia.com/gpu', effect: 'NoSchedule' };
  await bed.addNode('sick', { taints: [{ key: 'muster.dev/unhealthy', effect: 'NoSchedule' }, kept] });
  const conditions = ['Ready', 'MusterHealthy'].map((type) => ({ type, status: 'False' }));
  await bed.api('PATCH', '/api/v1/nodes/sick/status', { status: { conditions } });
  for (const metadata of [{ name: 'theirs' }, { name: 'muster-chat', labels: { 'muster.dev/budget-of': '1' } }])
    await bed.api('POST', BUDGETS, { metadata, spec: { minAvailable: 1 } });

  const { serviceAccountName, containers } = objects.find(({ kind }) => kind === 'Job').spec.template.spec;
  const hookToken = (await bed.kubectl(`-n muster create token ${serviceAccountName}`)).trim();
  const flag = `--kubeconfig=${bed.writeKubeconfig('hook.kubeconfig', { token: hookToken })}`;
  const args = containers[0].args.map((word) => word.replace('--in-cluster', flag));
  await promisify(execFile)(process.execPath, [join(ROOT, 'dist/muster.cjs'), ...args]);
  const nodes = await bed.list('/api/v1/nodes');
  expect(JSON.stringify(nodes.map(({ spec, status }) => [spec, status]))).not.toMatch(/muster/i);
  expect(nodes.at(-1)).toMatchObject({ spec: { taints: [kept] }, status: { conditions: [{ type: 'Ready' }] } });
  expect((await bed.list(BUDGETS)).map(({ metadata }) => metadata.name)).toEqual(['theirs']);
});

test('a confined install needs no right that it lacks, writes nothing outside, and outlives a namespace', async () => {
  for (const name of ['team', 'gone']) await bed.kubectl(`create namespace ${name}`);
  await bed.kubectl('-n team create serviceaccount default');
  await helm(bed, `upgrade muster ${CHART} --set 'namespaces={team,gone}' --set customResourceMaxPriority=3`);
  const { rules } = await bed.api('GET', `${RBAC}/clusterroles/muster:muster-coordinator`);
  expect(new Set(rules.flatMap(({ verbs }) => verbs))).toEqual(new Set(['get', 'list', 'watch']));
  expect(rules.flatMap(({ resources }) => resources).join()).not.toMatch(/configmaps|secrets/);
  await bed.kubectl('-n gone delete rolebindings --all');

  const { args } = (await bed.api('GET', COORDINATOR)).spec.template.spec.containers[0];
  const proxy = await ApiProxy.start(bed);
  const kubeconfig = bed.writeKubeconfig('confined.kubeconfig', { port: proxy.port, token });
  const flags = args.filter((word) => /^--(kubernetes-namespaces|custom-resource)/.test(word));
  const cluster = await Cluster.start({ serveArgs: ['--kubeconfig', kubeconfig, '--lost-after', '10m', ...flags] });
  const kubelets = new SimulatedKubelets(bed);
  onTestFinished(() => Promise.all([cluster.stop(), kubelets.stop()]).finally(() => proxy.close()));
  await bed.addNode('b');
  kubelets.nodes.add('b');
  cluster.startAgent('b', { args: ['--simulate', '910b:8', '--kubernetes-node', 'b'] });

  const metadata = { name: 'chat', namespace: 'team' };
  const spec = { instances: 2, replicas: 2, priority: 9, template: { image: IMAGE, chips: 1 } };
  await kubectlApply(bed, { apiVersion: 'muster.dev/v1', kind: 'InstanceSet', metadata, spec });
  await bed.kubectl('-n team wait mset/chat --for=condition=Ready');
  await until('its budget', () => bed.kubectl('-n team get pdb muster-chat'));
  await cluster.apply(containerJob('outside', { chips: 1 }));
  await until('its reason', async () =>
    (await cluster.get('jobs', 'outside')).status.reason.includes('may not use namespace default'),
  );
  await expect(kubectlApply(bed, containerJob('elsewhere'))).rejects.toThrow('only in these namespaces: team, gone');
  expect(proxy.writes.filter(({ path }) => !path.includes('/namespaces/team/'))).toEqual([]);
  const refusals = cluster.log('coordinator').match(/.*forbidden.*/g) ?? [];
  expect(refusals.filter((line) => !/gone|job-reschedule-reason/.test(line))).toEqual([]);
});
