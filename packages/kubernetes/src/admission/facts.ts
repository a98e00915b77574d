// How the cluster's word on a workload is stored.
import { type Admission, factType, isCurrent, NO_LAUNCH, type Plan, put, type Refusal } from '@muster/fleet';
import { type Applicant, applicantKey, applicantOf } from './applicants.ts';

/** A launch that found no room looks again, as other hosts are now open to it, or its reason is another. */
function planAdmission({ kind, work }: Applicant, admission: Admission | undefined): Plan {
  if (kind === 'Pool') return [put('pools', { ...work, admission, starved: false })];
  if (kind === 'Job') return [put('jobs', { ...work, admission })];
  return [put('jobs', { ...work, spareLaunch: { ...(work.spareLaunch ?? NO_LAUNCH), admission, starved: false } })];
}

/** The answer about pods that wait for hosts. A job that has been placed meanwhile has no use for it. */
export const admissionAnswered = factType('kubernetes admission', ({ fleet }, key: string, admission?: Admission) => {
  const applicant = applicantOf(fleet, key);
  return applicant && (applicant.kind !== 'Job' || applicant.work.queued) ? planAdmission(applicant, admission) : [];
});

/** A pod that has a host is turned away. A rank's attempt is then withdrawn, and any other pod replaced. */
export const podRefused = factType('kubernetes pod not admitted', ({ fleet }, id: string, refusal: Refusal) => {
  const pod = fleet.pods.get(id);
  const applicant = pod && applicantOf(fleet, applicantKey(pod.owner));
  if (!pod || !applicant || !isCurrent(pod) || pod.state === 'running' || pod.state === 'ended') return [];
  if (pod.kind === 'rank') return planAdmission(applicant, { refusal });
  const replaced = put('pods', { ...pod, mustReplace: pod.mustReplace ?? `not admitted: ${refusal.message}` });
  const isOutdated = applicant.kind === 'Pool' && pod.kind === 'pool' && pod.revision !== applicant.work.revision;
  return isOutdated ? [replaced] : [replaced, ...planAdmission(applicant, { refusal })];
});

/** The instance's set now names another queue, so it is replaced in its turn, as for a new template. */
export const queueChanged = factType('kubernetes queue', ({ fleet }, id: string) => {
  const job = fleet.jobs.get(id);
  return job?.instance?.revision ? [put('jobs', { ...job, instance: { ...job.instance, revision: '' } })] : [];
});
