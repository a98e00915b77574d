// Runs a controller that was built with controller-runtime on a Kubernetes bed, with the CRDs, webhooks and
// configuration of its release's `manifests.yaml`. The API server calls it on loopback.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, parseAllDocuments, stringify } from 'yaml';

const CONFIG = 'controller_manager_config.yaml';
const NEEDED = /^(Namespace|ConfigMap|CustomResourceDefinition|\w+WebhookConfiguration)$/;

/** Creates the objects, and writes NAME.yaml, which has the release's configuration with `settings` on top. */
export async function installOperator(bed, name, { folder, webhookPort, settings }) {
  const objects = parseAllDocuments(readFileSync(join(folder, 'manifests.yaml'), 'utf8'))
    .map((document) => document.toJS())
    .filter((object) => NEEDED.test(object?.kind));
  const caBundle = readFileSync(bed.file('tls.crt'), 'base64');
  for (const hook of objects.flatMap(({ webhooks, spec }) => webhooks ?? spec?.conversion?.webhook ?? []))
    hook.clientConfig = { url: `https://127.0.0.1:${webhookPort}${hook.clientConfig.service.path}`, caBundle };
  await bed.kubectl('create -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }) });
  await bed.kubectl('wait --for=condition=Established --timeout=60s crd --all');

  const config = {
    ...parse(objects.find(({ data }) => data?.[CONFIG]).data[CONFIG]),
    health: { healthProbeBindAddress: '0' },
    metrics: { bindAddress: '0' },
    webhook: { host: '127.0.0.1', port: webhookPort, certDir: bed.file('') },
    leaderElection: { leaderElect: false },
    internalCertManagement: { enable: false },
    ...settings,
  };
  writeFileSync(bed.file(`${name}.yaml`), stringify(config));
  return `${join(folder, name)} --kubeconfig=kubeconfig --config=${name}.yaml`;
}
