// Volcano on a Kubernetes bed: its own programs, configured as its installer does, or else a stand-in.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { ROOT, until } from '../support/cluster.mjs';
import { POD_GROUP_CRD, POD_GROUPS } from './kubernetes.mjs';

/** Holds `vc-scheduler`, `vc-controller-manager`, `vc-webhook-manager` and `volcano-development.yaml`. */
export const VOLCANO = process.env.MUSTER_TEST_VOLCANO;

/** The stand-in needs only the published CRDs. */
export const HAS_VOLCANO = Boolean(VOLCANO ?? POD_GROUP_CRD);
export const QUEUES = `${POD_GROUPS}/queues`;

const API_VERSION = 'scheduling.volcano.sh/v1beta1';
const WEBHOOK_PORT = 8443;
const WEBHOOK_URL = `https://127.0.0.1:${WEBHOOK_PORT}`;

export async function startVolcano(bed, { real = Boolean(VOLCANO) } = {}) {
  await (real ? startPrograms(bed) : startStandIn(bed));
  await queueReaches(bed, 'default', 'Open');
}

/** `spec` may have a `capability` and a `weight`. */
export async function addQueue(bed, name, spec = {}) {
  await bed.api('POST', QUEUES, {
    apiVersion: API_VERSION,
    kind: 'Queue',
    metadata: { name },
    spec: { weight: 1, ...spec },
  });
  await queueReaches(bed, name, 'Open');
}

/** As `vcctl queue operate` does. A queue that still has groups is left `Closing`. */
export async function setQueueOpen(bed, name, isOpen) {
  const { metadata } = await bed.api('GET', `${QUEUES}/${name}`);
  const { status } = await bed.request('POST', '/apis/bus.volcano.sh/v1alpha1/namespaces/default/commands', {
    apiVersion: 'bus.volcano.sh/v1alpha1',
    kind: 'Command',
    metadata: { generateName: `${name}-` },
    action: isOpen ? 'OpenQueue' : 'CloseQueue',
    target: { apiVersion: API_VERSION, kind: 'Queue', name, uid: metadata.uid },
  });
  // The stand-in takes no commands.
  if (status === 404)
    await bed.api('PATCH', `${QUEUES}/${name}/status`, { status: { state: isOpen ? 'Open' : 'Closed' } });
  await queueReaches(bed, name, ...(isOpen ? ['Open'] : ['Closing', 'Closed']));
}

function queueReaches(bed, name, ...states) {
  const queue = () => bed.api('GET', `${QUEUES}/${name}`);
  return until(`queue ${name} to be ${states[0]}`, async () => states.includes((await queue()).status.state), 90_000);
}

async function startStandIn(bed) {
  const rules = [
    { apiGroups: ['scheduling.volcano.sh'], apiVersions: ['*'], operations: ['CREATE'], resources: ['podgroups'] },
  ];
  const clientConfig = { url: WEBHOOK_URL, caBundle: readFileSync(bed.file('tls.crt'), 'base64') };
  await bed.kubectl(`create -f ${dirname(POD_GROUP_CRD)}`);
  for (const plural of ['podgroups', 'queues']) await until(plural, () => bed.list(`${POD_GROUPS}/${plural}`));
  await bed.api('POST', '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations', {
    metadata: { name: 'volcano' },
    webhooks: [
      {
        name: 'validatepodgroup.volcano.sh',
        rules,
        clientConfig,
        admissionReviewVersions: ['v1'],
        sideEffects: 'NoneOnDryRun',
      },
    ],
  });
  await bed.launch(
    'vc-scheduler',
    `${process.execPath} ${join(ROOT, 'test/beds/volcano-stand-in.mjs')} ${WEBHOOK_PORT}`,
  );
}

async function startPrograms(bed) {
  const objects = parseAllDocuments(readFileSync(join(VOLCANO, 'volcano-development.yaml'), 'utf8'))
    .map((document) => document.toJS())
    .filter((object) => /^(Namespace|ConfigMap|CustomResourceDefinition|\w+WebhookConfiguration)$/.test(object?.kind));
  const paths = [];
  for (const webhook of objects.flatMap(({ webhooks = [] }) => webhooks)) {
    const { path } = webhook.clientConfig.service;
    paths.push(path);
    webhook.clientConfig = { url: WEBHOOK_URL + path };
  }
  await bed.kubectl('create -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }) });
  await until('PodGroups to be served', () => bed.list(`${POD_GROUPS}/podgroups`));
  const { data } = objects.find(({ metadata }) => metadata.name === 'volcano-scheduler-configmap');
  writeFileSync(bed.file('volcano-scheduler.conf'), data['volcano-scheduler.conf']);

  const env = 'KUBE_POD_NAMESPACE=volcano-system HELM_RELEASE_NAME=volcano DEBUG_SOCKET_DIR=$PWD/volcano';
  const launch = (name, flags) => bed.launch(name, `${env} ${join(VOLCANO, name)} --kubeconfig=kubeconfig ${flags}`);
  await launch(
    'vc-webhook-manager',
    `--listen-address=127.0.0.1 --port=${WEBHOOK_PORT} --webhook-url=${WEBHOOK_URL} --enabled-admission=${paths.join()} \
      --tls-cert-file=tls.crt --tls-private-key-file=tls.key --ca-cert-file=tls.crt`,
  );
  await launch('vc-controller-manager', '--leader-elect=false');
  // The scheduler gives up if the webhooks do not soon let it make its queues.
  const probe = { apiVersion: API_VERSION, kind: 'Queue', metadata: { name: 'root' }, spec: {} };
  await until('the webhooks', () => bed.api('POST', `${POD_GROUPS}/queues?dryRun=All`, probe), 90_000);
  await launch(
    'vc-scheduler',
    '--leader-elect=false --cache-dumper=false --scheduler-conf=$PWD/volcano-scheduler.conf',
  );
}
