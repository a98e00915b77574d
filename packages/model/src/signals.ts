import * as z from 'zod';

/** Those that a job may choose to be asked to stop with. */
export const gracefulSignalSchema = z.enum(['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2']);
export type GracefulSignal = z.infer<typeof gracefulSignalSchema>;

/** Linux's on x64 and arm64, from 1. */
const SIGNALS = `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
  CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`
  .split(/\s+/)
  .map((name) => `SIG${name}`);

/** The signal that a shell would report with this exit code, if there is one. */
export function signalOfExitCode(code: number | null): string | undefined {
  return code === null ? undefined : SIGNALS[code - 129];
}
