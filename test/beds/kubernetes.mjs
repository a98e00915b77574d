// A real etcd, kube-apiserver, kube-scheduler and kube-controller-manager in a containment.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { until } from '../support/cluster.mjs';
import { CACHE, Containment } from './containment.mjs';

export const BIN = join(CACHE, 'kubernetes/bin');
export const POD_GROUPS = '/apis/scheduling.volcano.sh/v1beta1';
/** Undefined without the published data. */
export const POD_GROUP_CRD =
  process.env.MUSTER_TEST_DATA && join(process.env.MUSTER_TEST_DATA, 'volcano/scheduling.volcano.sh_podgroups.yaml');

const STARTS_WITHIN_MS = 100_000;
const TLS = '--tls-cert-file=tls.crt --tls-private-key-file=tls.key --bind-address=127.0.0.1';

export class KubernetesBed {
  box;
  /** Where the test reaches the API server. Inside the containment it is on port 6443. */
  port;
  /** An administrator's, for programs outside the containment. */
  kubeconfig;
  token = randomUUID();
  /** Of the user `limited`, who has only the permissions that a test binds to it. */
  limitedToken = randomUUID();
  #agent;

  static async start({ controllerManager = true } = {}) {
    if (!existsSync(BIN)) throw new Error('Kubernetes is not installed: run test/beds/install.sh kubernetes');
    const bed = new KubernetesBed();
    bed.box = await Containment.start();
    try {
      await bed.#start(controllerManager);
      return bed;
    } catch (error) {
      await bed.stop();
      throw error;
    }
  }

  file(name) {
    return join(this.box.dir, name);
  }

  /** Starts a program inside, with its output in NAME.log. */
  async launch(name, command) {
    await this.box.sh(`PATH=${BIN}:$PATH; ${command} >>${name}.log 2>&1 </dev/null & echo $! >${name}.pid`);
  }

  /** As `kill -9` does. */
  async kill(name) {
    await this.box.sh(
      `pid=$(<${name}.pid); kill -9 $pid; while grep -qs '^Threads:\\s*[^1\\s]' /proc/$pid/status; do sleep 0.02; done`,
    );
  }

  /** Starts it, or starts it again after `kill('apiserver')`. Simulated nodes get no not-ready taint. */
  async startApiServer() {
    await this.launch(
      'apiserver',
      `kube-apiserver --etcd-servers=http://127.0.0.1:2379 ${TLS} --advertise-address=127.0.0.1 \
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=tokens.csv \
        --allow-privileged=true --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:6443 --service-account-key-file=sa.key \
        --service-account-signing-key-file=sa.key --disable-admission-plugins=TaintNodesByCondition \
        --kubelet-preferred-address-types=InternalIP --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key`,
    );
    await this.#until('the API server', async () => (await this.request('GET', '/readyz')).status === 200);
  }

  /** It takes up to 30 s to notice a custom resource that is defined after this. */
  async startControllerManager() {
    // That one controller would want a lease renewed for each simulated node.
    await this.launch(
      'controller-manager',
      `kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false ${TLS} --flex-volume-plugin-dir=$PWD/flex \
        --controllers='*,-node-lifecycle-controller'`,
    );
    await this.#until('the controller manager', () =>
      this.api('GET', '/api/v1/namespaces/kube-public/serviceaccounts/default'),
    );
  }

  /** Writes a kubeconfig and returns its path. */
  writeKubeconfig(name, { port = this.port, token = this.token } = {}) {
    const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': this.file('tls.crt') };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'bed', cluster }],
      users: [{ name: 'bed', user: { token } }],
      contexts: [{ name: 'bed', context: { cluster: 'bed', user: 'bed' } }],
      'current-context': 'bed',
    };
    writeFileSync(this.file(name), JSON.stringify(config));
    return this.file(name);
  }

  /** Runs `kubectl` as the administrator, and gives its output. */
  kubectl(words, options) {
    return this.box.sh(`${BIN}/kubectl --kubeconfig=kubeconfig --cache-dir=cache ${words}`, options);
  }

  async installPodGroups() {
    await this.kubectl(`create -f ${POD_GROUP_CRD}`);
    await this.#until('PodGroups to be served', () => this.list(`${POD_GROUPS}/podgroups`));
  }

  /** For a test that binds pods as Volcano would: the pod by which Muster knows that it is installed. It never runs. */
  async addVolcanoSchedulerPod() {
    const metadata = { name: 'volcano-scheduler', labels: { app: 'volcano-scheduler' } };
    const spec = { schedulerName: 'none', containers: [{ name: 'main', image: 'example.invalid/volcano:1' }] };
    await this.#until('its pod', () => this.api('POST', '/api/v1/namespaces/kube-system/pods', { metadata, spec }));
  }

  /** Resolves to the response, as a stream. A PATCH is a merge patch. */
  async open(method, path, body) {
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${this.token}`,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'content-length': Buffer.byteLength(payload),
    };
    const call = request({ host: '127.0.0.1', port: this.port, method, path, headers, agent: this.#agent });
    const [response] = await once(call.on('error', () => {}).end(payload), 'response');
    return response;
  }

  /** Resolves to `{ status, body }` whatever the status. */
  async request(method, path, body) {
    const response = await this.open(method, path, body);
    const answer = await text(response);
    const isJson = response.headers['content-type']?.includes('json');
    return { status: response.statusCode, body: isJson ? JSON.parse(answer) : answer };
  }

  /** Throws unless it succeeds. */
  async api(method, path, body) {
    const response = await this.request(method, path, body);
    if (response.status >= 300) throw new Error(`${method} ${path}: ${response.status} ${response.body.message}`);
    return response.body;
  }

  async list(path) {
    return (await this.api('GET', path)).items;
  }

  /** A ready Node with no kubelet. `resources` adds to its capacity. */
  addNode(name, { resources = { 'huawei.com/Ascend910': '8' }, labels, taints } = {}) {
    const capacity = { cpu: '192', memory: '1Ti', pods: '110', ...resources };
    return this.api('POST', '/api/v1/nodes', {
      metadata: { name, labels },
      spec: { taints },
      status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
    });
  }

  async stop() {
    this.#agent?.destroy();
    await this.box.stop();
  }

  async #start(controllerManager) {
    const users = `${this.token},admin,admin,system:masters\n${this.limitedToken},limited,limited\n`;
    writeFileSync(this.file('tokens.csv'), users);
    await this.box.sh(`openssl genrsa -out sa.key 2048
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bed \
        -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt`);
    this.#agent = new Agent({ keepAlive: true, ca: readFileSync(this.file('tls.crt')) });
    this.port = await this.box.forward(6443);
    this.writeKubeconfig('kubeconfig', { port: 6443 });
    this.kubeconfig = this.writeKubeconfig('outside.kubeconfig');
    await this.launch(
      'etcd',
      `etcd --data-dir=etcd --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 \
        --listen-peer-urls=http://127.0.0.1:2380 --experimental-watch-progress-notify-interval=1s`,
    );
    await this.startApiServer();
    // Nothing waits for it but the pods. By default it would bind only 50 a second.
    await this.launch(
      'scheduler',
      'kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=5000 --kube-api-burst=5000',
    );

    const accounts = '/api/v1/namespaces/default/serviceaccounts';
    await this.#until('the default namespace', () => this.api('POST', accounts, { metadata: { name: 'default' } }));
    if (controllerManager) await this.startControllerManager();
  }

  #until(what, probe) {
    return until(what, probe, STARTS_WITHIN_MS);
  }
}
