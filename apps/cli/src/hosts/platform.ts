import type { Architecture } from '@muster/coordinator/agent-binaries';
import { MusterError } from '@muster/model';

const ARCHITECTURES: Record<string, Architecture> = { x86_64: 'x64', aarch64: 'arm64' };
/** That of Node's own builds, which the agent is made from. */
const OLDEST_GLIBC = '2.28';

export interface Platform {
  readonly system: string;
  readonly machine: string;
  /** What `getconf GNU_LIBC_VERSION` prints, or else the first line of `ldd --version`. */
  readonly libc?: string | undefined;
  /** Of its programs, which may be fewer than the kernel's. */
  readonly bits?: string | undefined;
}

/** Which agent runs there. Throws, with the cause, if none does. A C library that does not name itself gets its chance. */
export function architectureOf({ system, machine, libc = '', bits }: Platform): Architecture {
  const refuse = (message: string): never => {
    throw new MusterError('invalid', message);
  };
  if (system !== 'Linux') refuse(`it runs ${system}, and the agent needs Linux`);
  const architecture =
    ARCHITECTURES[machine] ?? refuse(`there is no agent for ${machine}, only for x86_64 and aarch64`);
  if (bits === '32') refuse('its programs are 32-bit, and the agent needs a 64-bit system');
  const need = `the agent needs glibc ${OLDEST_GLIBC} or later`;
  if (/musl/i.test(libc)) refuse(`its C library is musl, and ${need}`);
  const [, version] = /(?:^glibc|\)) (\d+\.\d+)/.exec(libc) ?? [];
  if (version !== undefined && version.localeCompare(OLDEST_GLIBC, 'en', { numeric: true }) < 0)
    refuse(`it has glibc ${version}, and ${need}`);
  return architecture;
}
