import { type Logger, messageOf } from '@muster/model';

/** For work whose failure is logged, as "cannot `what`", and otherwise lived with. Returns whether it succeeded. */
export function attempt(logger: Logger, what: string, work: () => void, level: 'warn' | 'error' = 'warn'): boolean {
  try {
    work();
    return true;
  } catch (error) {
    logger[level]({ reason: messageOf(error) }, `cannot ${what}`);
    return false;
  }
}
