import type { SliceOrigin, SliceRecord } from '@muster/fleet';
import { InfraError } from '@muster/model';
import type { Provider } from './provider.ts';

/** For a stored slice that lacks one. That today's project does not have the slice is no proof that it is gone. */
export async function originOf(slice: SliceRecord, provider: Provider, today: SliceOrigin): Promise<SliceOrigin> {
  const found = await provider.findOrigin?.(slice);
  if (found) return found;
  const { id, accepted, status } = slice;
  const mayExist = accepted && !status?.gone && !status?.refusal && status?.state !== 'DELETING';
  if (!mayExist) return today;
  throw new InfraError(
    `its project was not stored, and ${today.project} does not have it; start the coordinator once with the ` +
      `gcp.project that it was made in, or if it is gone, run "muster delete slice ${id} --forget"`,
  );
}
