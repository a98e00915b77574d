import { type Client, UnreachableError } from '@muster/client';
import { type Claim, type ClaimManifest, codeOf, messageOf, MusterError, problemError } from '@muster/model';
import { note } from '../output.ts';
import { label, referenceTo } from '../views/index.ts';
import { withReason } from '../views/view.ts';
import { waitFor } from '../wait-for.ts';
import { claimManifest, type ClaimRequest } from './manifest.ts';

/** Enough for a `preload` pod to take its assignment, and too short to delay the reason for a real wait. */
const FIRST_WAIT = '250ms';

interface WaitOptions {
  /** Absent when the claim is not to be waited for. */
  timeoutMs?: number;
  signal: AbortSignal;
}

/** Creates or updates a claim. On a failure, one that this created is deleted, so that nothing stays held by accident. */
export async function acquire(client: Client, request: ClaimRequest, options: WaitOptions): Promise<Claim> {
  const { name, namespace } = request;
  const { signal, timeoutMs } = options;
  const existing = name === undefined ? null : await client.find('Claim', name, { namespace });
  const manifest = claimManifest(request, existing);
  if (existing !== null) await checkByDryRun(client, manifest);

  let claim: Claim | undefined;
  try {
    // Not abortable: a deletion sent before the answer could overtake it.
    claim = await client.put(manifest, { wait: timeoutMs === undefined ? undefined : FIRST_WAIT });
    signal.throwIfAborted();
    return await settle(client, claim, options);
  } catch (error) {
    const cause = signal.aborted ? `interrupted by ${String(signal.reason)}` : messageOf(error);
    const mayExist = claim === undefined ? answerWasLost(error) : codeOf(error) !== 'notFound';
    throw new Error(existing === null && mayExist ? `${cause}; ${await withdraw(client, manifest)}` : cause, {
      cause: error,
    });
  }
}

/** An update cannot be taken back, as lowering `replicas` returns no pod, so one that would block is never made. */
async function checkByDryRun(client: Client, manifest: ClaimManifest): Promise<void> {
  const applying = client.call('apply', { query: { dryRun: true }, body: { items: [manifest] } });
  const { items } = await applying.catch((error: unknown) => {
    if (!(error instanceof MusterError) || error.problems.length === 0) throw error;
    // The user wrote no list of items, so the paths start at the claim.
    const problems = error.problems.map(({ path, message }) => ({ path: path.slice(2), message }));
    throw problemError('conflict', problems);
  });
  for (const { resource } of items) if (resource.kind === 'Claim') throwIfUnfillable(resource);
}

async function settle(client: Client, first: Claim, { timeoutMs, signal }: WaitOptions): Promise<Claim> {
  const target = referenceTo(first);
  let latest = first;
  let told: string | undefined;
  const see = (claim: Claim): void => {
    latest = claim;
    throwIfUnfillable(claim);
    const { phase, reason } = claim.status;
    if (phase === 'Pending' && reason !== told) note(withReason(`${label(target)} is Pending`, reason));
    told = reason;
  };
  see(first);
  if (timeoutMs === undefined || first.status.phase === 'Ready') return first;
  await waitFor(client, { ...target, kind: 'Claim' }, { goal: 'Ready', timeoutMs, signal, onChange: see });
  return latest;
}

function throwIfUnfillable(claim: Claim): void {
  const { phase, reason } = claim.status;
  const name = label(referenceTo(claim));
  if (phase === 'Blocked') throw new MusterError('conflict', withReason(`${name} cannot be filled`, reason));
  if (phase === 'Terminating') throw new MusterError('notFound', `${name} was deleted, or has expired`);
}

/** Whether a failed request may still have been carried out. */
function answerWasLost(error: unknown): boolean {
  if (!(error instanceof UnreachableError)) return false;
  const code = codeOf(error.cause);
  return code !== 'ECONNREFUSED' && code !== 'ENOTFOUND';
}

/** Returns what became of the claim. */
async function withdraw(client: Client, { metadata: { name, namespace } }: ClaimManifest): Promise<string> {
  try {
    await client.delete('Claim', name, { namespace });
  } catch (error) {
    const advice = `run \`muster release ${name} -n ${namespace}\``;
    if (codeOf(error) !== 'notFound') return `the claim could not be withdrawn (${messageOf(error)}), so ${advice}`;
  }
  return 'the claim was withdrawn';
}
