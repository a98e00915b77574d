// Volcano's scheduler, controllers and webhooks on a Kubernetes bed, configured as its own installer does.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { until } from '../support/cluster.mjs';
import { POD_GROUPS } from './kubernetes.mjs';

/** Holds `vc-scheduler`, `vc-controller-manager`, `vc-webhook-manager` and `volcano-development.yaml`. */
export const VOLCANO = process.env.MUSTER_TEST_VOLCANO;

const WEBHOOK_PORT = 8443;
const WEBHOOK_URL = `https://127.0.0.1:${WEBHOOK_PORT}`;

export async function startVolcano(bed) {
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
  const probe = { apiVersion: 'scheduling.volcano.sh/v1beta1', kind: 'Queue', metadata: { name: 'root' }, spec: {} };
  await until('the webhooks', () => bed.api('POST', `${POD_GROUPS}/queues?dryRun=All`, probe), 90_000);
  await launch(
    'vc-scheduler',
    '--leader-elect=false --cache-dumper=false --scheduler-conf=$PWD/volcano-scheduler.conf',
  );
  const queue = () => bed.api('GET', `${POD_GROUPS}/queues/default`);
  await until('the default queue', async () => (await queue()).status.state === 'Open', 90_000);
}
