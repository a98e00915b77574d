// JobSet's controller and webhooks on a Kubernetes bed.
import { until } from '../support/cluster.mjs';
import { installOperator } from './operator.mjs';

/** Holds `jobset` and `manifests.yaml`. */
export const JOBSET = process.env.MUSTER_TEST_JOBSET;
export const JOB_SETS = '/apis/jobset.x-k8s.io/v1alpha2';

export async function startJobSet(bed) {
  await bed.launch('jobset', await installOperator(bed, 'jobset', { folder: JOBSET, webhookPort: 9444 }));
  const probe = { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', metadata: { name: 'probe' }, spec: {} };
  const path = `${JOB_SETS}/namespaces/default/jobsets?dryRun=All`;
  await until("JobSet's webhooks", () => bed.api('POST', path, probe), 90_000);
}
