// Kueue's controllers and webhooks on a Kubernetes bed, with its default integrations.
import { until } from '../support/cluster.mjs';
import { installOperator } from './operator.mjs';

/** Holds `kueue` and `manifests.yaml`. */
export const KUEUE = process.env.MUSTER_TEST_KUEUE;
export const QUEUES = '/apis/kueue.x-k8s.io/v1beta2';
export const QUEUE_NAME = 'kueue.x-k8s.io/queue-name';

const apiVersion = 'kueue.x-k8s.io/v1beta2';
const METRICS_CERTS = '/etc/kueue/metrics/certs';

/** Start JobSet first, if it is wanted. `settings` replace sections of Kueue's configuration. */
export async function startKueue(bed, settings = {}) {
  const command = await installOperator(bed, 'kueue', { folder: KUEUE, webhookPort: 9443, settings });
  // It insists on a certificate at a fixed path, so it gets an /etc of its own.
  const prepare = `mount -t tmpfs tmpfs /etc && mkdir -p ${METRICS_CERTS} && cp tls.crt tls.key ${METRICS_CERTS}`;
  await bed.launch(
    'kueue',
    `unshare --mount sh -c '${prepare} && exec ${command} --feature-gates=VisibilityOnDemand=false'`,
  );
  const flavor = { apiVersion, kind: 'ResourceFlavor', metadata: { name: 'default' } };
  await until("Kueue's webhooks", () => bed.api('POST', `${QUEUES}/resourceflavors`, flavor), 90_000);
}

/** A ClusterQueue with a `quota` by resource, and a LocalQueue of the same name for it in `namespace`. */
export async function addQueue(bed, name, quota, { namespace = 'default', ...spec } = {}) {
  const resources = Object.entries(quota).map(([resource, nominalQuota]) => ({ name: resource, nominalQuota }));
  const resourceGroups = [{ coveredResources: Object.keys(quota), flavors: [{ name: 'default', resources }] }];
  const create = (path, kind, fields) => bed.api('POST', path, { apiVersion, kind, metadata: { name }, spec: fields });
  await create(`${QUEUES}/clusterqueues`, 'ClusterQueue', { namespaceSelector: {}, resourceGroups, ...spec });
  const local = `${QUEUES}/namespaces/${namespace}/localqueues`;
  await create(local, 'LocalQueue', { clusterQueue: name });
  await until(`queue ${name} to be active`, async () =>
    (await bed.api('GET', `${local}/${name}`)).status.conditions.some(
      ({ type, status }) => type === 'Active' && status === 'True',
    ),
  );
}
