import { messageOf, MusterError } from '@muster/model';

/** For work on what a user gave, such as a path or a setting. Its failure is reported as `problem: cause`. */
export function orInvalid<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new MusterError('invalid', `${problem}: ${messageOf(cause)}`, { cause });
  }
}
