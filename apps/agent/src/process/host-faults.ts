import { codeOf, messageOf, MusterError, TROUBLE_CHARACTERS } from '@muster/model';

/** The system's refusals that the order itself brings about, and so would meet on any host. */
const CODES_OF_THE_ORDER = new Set<unknown>(['E2BIG', 'ENAMETOOLONG']);

/** The words for what kept a pod from starting, if that is wrong with the host and not with what the pod asks for. */
export function hostFaultIn(error: unknown): string | undefined {
  return isHostFault(error) ? messageOf(error).slice(0, TROUBLE_CHARACTERS) : undefined;
}

function isHostFault(error: unknown): boolean {
  if (error instanceof MusterError) return error.code === 'unavailable';
  return error instanceof Error && 'syscall' in error && !CODES_OF_THE_ORDER.has(codeOf(error));
}
