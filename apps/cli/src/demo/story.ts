// What the demo does and says. Every figure in it is read back from the API or from the pods' logs.
import { once as emitted } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, ManifestInput } from '@muster/client';
import type { Coordinator } from '@muster/coordinator';
import { API_VERSION, formatDuration, type Job, type JobPhase, type NamedPod } from '@muster/model';
import { selfCommand } from '@muster/service';
import trainScript from '../../../../examples/checkpoint/train.sh';
import { exportLines, shellWord } from '../connect.ts';
import { indent, print, table } from '../output.ts';
import { incidentsOf } from '../owned.ts';
import { timelineLines } from '../views/incident.ts';
import { hasEnded, placementColumns, spareColumns } from '../views/job.ts';
import { tableOf } from '../views/view.ts';
import { CHIPS_PER_HOST, type DemoFleet, HOSTS } from './fleet.ts';
import { Transcript } from './transcript.ts';
import { until } from './until.ts';

const JOB = 'train';
const RANKS = 2;
const FAULTY_RANK = 1;
const FAULTY_CHIP = 3;
const LINK_AWAITED_MS = 20_000;
/** For someone at the dashboard to take in what it shows. */
const LOOK_MS = 4000;

export async function tellStory(fleet: DemoFleet, once: boolean, signal: AbortSignal): Promise<void> {
  await print([`1. Starting a coordinator and ${HOSTS.length} agents, each with ${CHIPS_PER_HOST} simulated chips.`]);
  const { coordinator, client } = await fleet.start(signal);
  const letThemLook = async (): Promise<void> => {
    if (fleet.isWatched) await sleep(LOOK_MS, undefined, { signal });
  };
  if (!once) await offerDashboard(fleet, client, signal);

  await print(['', `2. Running job ${JOB}: ${RANKS} ranks that save a checkpoint at every step, and a spare.`]);
  await client.put(manifest(fleet.folder, once));
  const before = await jobWhen(client, 'Running', 1, signal);
  await print(indent(tableOf(placementColumns, before.status.pods)));
  const spare = await warmSpare(client, signal);
  await print(indent(tableOf(spareColumns, [spare])));
  const firstAttempt = await Transcript.of(client, before);
  await firstAttempt.showSteps(signal);
  await letThemLook();

  const faultyHost = hostOf(before);
  await print(['', `3. Simulated chip ${FAULTY_CHIP} of ${faultyHost}, under rank ${FAULTY_RANK}, turns Critical.`]);
  const failedAtMs = Date.now();
  await fleet.setFaults(faultyHost, { [FAULTY_CHIP]: 'Critical' });
  const after = await jobWhen(client, 'Running', 2, signal);
  await firstAttempt.showNew();
  const [incident] = await incidentsOf(client, after);
  if (incident === undefined || incident.status.recoveryMs === null) throw new Error('no recovery was recorded');
  await print(indent(timelineLines(incident)));

  if (after.status.pods[FAULTY_RANK]?.name !== spare.name)
    throw new Error(`the spare did not take rank ${FAULTY_RANK}`);
  await print(['', `4. The spare ${spare.name} on ${spare.host} took rank ${FAULTY_RANK}, and the job resumes.`]);
  await print(indent(tableOf(placementColumns, after.status.pods)));
  const secondAttempt = await Transcript.of(client, after);
  await secondAttempt.showSteps(signal);
  const step = secondAttempt.resumedStep(FAULTY_RANK);
  if (step === undefined) throw new Error('the job did not resume from its checkpoint');

  const { recoveryMs, faults } = incident.status;
  const noticedMs = Math.max(0, Date.parse(incident.metadata.createdAt) - failedAtMs);
  const facts = [
    ['Reason:', faults[0]?.message ?? ''],
    [
      'Moved:',
      `rank ${FAULTY_RANK} from ${faultyHost} to ${hostOf(after)}, resuming from its checkpoint at step ${step}`,
    ],
    ['Retries:', `${after.status.retriesLeft} of ${after.spec.recovery.retries} left; a hardware fault spends none`],
    ['Time:', `${formatDuration(noticedMs)} to see the fault, then ${formatDuration(recoveryMs)} until every rank ran`],
  ];
  await print(['', `Recovered in ${formatDuration(noticedMs + recoveryMs)}.`, ...indent(table(facts)), '']);

  if (once) {
    await print(['Letting the job finish.']);
    const { status } = await jobWhen(client, 'Succeeded', 2, signal);
    await print([`Job ${JOB} ${status.phase}: ${status.reason}.`]);
  } else {
    await letThemLook();
    // The chip gets well, so that the user's own drill finds a new spare on its host.
    await fleet.setFaults(faultyHost, {});
    await print(invitation(coordinator, hostOf(after)));
    if (!signal.aborted) await emitted(signal, 'abort');
  }
}

async function offerDashboard(fleet: DemoFleet, client: Client, signal: AbortSignal): Promise<void> {
  const notice = `The demo goes on once you have opened it, or in ${formatDuration(LINK_AWAITED_MS)}.`;
  await print(['', ...indent([`Watch it live: ${await client.signInLink()}`, notice])]);
  const giveUpAt = Date.now() + LINK_AWAITED_MS;
  await until('a browser', () => fleet.isWatched || Date.now() >= giveUpAt, { signal, timeoutMs: Infinity });
}

function manifest(folder: string, once: boolean): ManifestInput {
  const env = { STEPS: once ? 20 : 1_000_000, STEP_SECONDS: 0.3, CHECKPOINT_DIR: join(folder, 'checkpoints') };
  return {
    apiVersion: API_VERSION,
    kind: 'Job',
    metadata: { name: JOB },
    spec: { replicas: RANKS, spares: 1, template: { command: ['sh', '-c', trainScript], chips: CHIPS_PER_HOST, env } },
  };
}

function jobWhen(client: Client, phase: JobPhase, attempt: number, signal: AbortSignal): Promise<Job> {
  const look = async (): Promise<Job | false> => {
    const job = await client.get('Job', JOB);
    if (job.status.phase === phase && job.status.attempt >= attempt) return job;
    if (hasEnded(job)) throw new Error(`the job ended too soon, as ${job.status.phase}: ${job.status.reason}`);
    return false;
  };
  return until(`attempt ${attempt} to be ${phase}`, look, { signal });
}

function warmSpare(client: Client, signal: AbortSignal): Promise<NamedPod> {
  const look = async (): Promise<NamedPod | undefined> =>
    (await client.get('Job', JOB)).status.spares.find(({ phase }) => phase === 'Waiting');
  return until('the spare to be warm', look, { signal });
}

function hostOf({ status }: Job): string {
  return status.pods[FAULTY_RANK]?.host ?? '';
}

function invitation(coordinator: Coordinator, busyHost: string): string[] {
  const muster = selfCommand().map(shellWord).join(' ');
  return [
    'The chip is well again and the job runs on. Try these in another terminal:',
    ...indent([
      ...exportLines(coordinator),
      `muster() { ${muster} "$@"; }`,
      'muster dashboard',
      'muster get hosts',
      `muster fault inject ${busyHost} --chip 0 --code 80E01801`,
      `muster describe job ${JOB}`,
      `muster logs ${JOB} --follow`,
    ]),
    'Ctrl-C stops everything and removes the temporary folder.',
  ];
}
