import type { Architecture } from '@muster/coordinator/agent-binaries';
import { MusterError, parseJson, shellQuote } from '@muster/model';
import type { CommandResult, RunOptions, SshSession } from '@muster/providers/ssh';
import * as z from 'zod';
import type { AgentBinary } from './agent-source.ts';
import inspectScript from './inspect.sh';
import installScript from './install.sh';

const INSTALL_MS = 600_000;
const CHUNK_BYTES = 256 * 1024;
const ARCHITECTURES: Record<string, Architecture> = { x86_64: 'x64', aarch64: 'arm64' };

const factsSchema = z.object({
  system: z.string(),
  machine: z.string(),
  hostname: z.string(),
  uid: z.string(),
  systemd: z.string().transform(Boolean),
  bootId: z.string(),
  agentSum: z.string(),
  installed: z.string().transform(Boolean),
  agentName: z.string(),
});
type Facts = z.infer<typeof factsSchema>;

/** How to run a command as root: the words before it, and the input before its own. */
interface Elevation {
  readonly words: string[];
  readonly input: string[];
}

/** A Linux machine with systemd, on which this user can be root. */
export class Machine {
  readonly facts: Facts;
  readonly #session: SshSession;
  readonly #elevation: Elevation;

  private constructor(session: SshSession, facts: Facts, elevation: Elevation) {
    this.#session = session;
    this.facts = facts;
    this.#elevation = elevation;
  }

  static async inspect(session: SshSession, sudoPassword: string | undefined): Promise<Machine> {
    const result = await session.run(commandLine(['sh', '-c', inspectScript]));
    const pairs = [...result.stdout.matchAll(/muster-fact (\w+)=(.*)/g)].map((match) => match.slice(1));
    const { data: facts } = factsSchema.safeParse(Object.fromEntries(pairs));
    if (!facts) throw failure('cannot run a shell script there', result);
    if (facts.system !== 'Linux')
      throw new MusterError('invalid', `it runs ${facts.system}, and the agent needs Linux`);
    if (!facts.systemd) throw new MusterError('invalid', 'it does not run systemd; start "muster-agent run" yourself');
    const elevation = facts.uid === '0' ? { words: [], input: [] } : await findSudo(session, sudoPassword);
    return new Machine(session, facts, elevation);
  }

  get architecture(): Architecture {
    const architecture = ARCHITECTURES[this.facts.machine];
    if (architecture) return architecture;
    throw new MusterError('invalid', `there is no agent for ${this.facts.machine}, only for x86_64 and aarch64`);
  }

  /** What the installed agent calls this host, if there is one. */
  get installedName(): string | undefined {
    const { installed, agentName, hostname } = this.facts;
    return installed ? agentName || hostname : undefined;
  }

  /** Without flags, it is an upgrade. The binary is sent unless the machine has it. */
  async install(
    { bytes, sum }: AgentBinary,
    { flags = [], joinToken = '', report }: { flags?: string[]; joinToken?: string; report: (step: string) => void },
  ): Promise<void> {
    const isSent = sum !== this.facts.agentSum;
    function* input(): Generator<string | Uint8Array> {
      yield `${joinToken}\n`;
      for (let sent = 0; isSent && sent < bytes.length; sent += CHUNK_BYTES) {
        report(`uploading the agent, ${Math.floor((sent / bytes.length) * 4) * 25}%`);
        yield bytes.subarray(sent, sent + CHUNK_BYTES);
      }
      report('installing');
    }
    const words = ['sh', '-c', installScript, 'muster', sum, isSent ? 'upload' : 'keep', ...flags];
    const result = await this.#asRoot(words, { input: input(), timeoutMs: INSTALL_MS });
    if (result.code !== 0) throw failure('the install failed', result);
  }

  async uninstall(): Promise<void> {
    const script = '"$0" uninstall && rm "$0"';
    const result = await this.#asRoot(['sh', '-c', script, '/usr/local/bin/muster-agent'], { timeoutMs: INSTALL_MS });
    if (result.code !== 0) throw failure('the uninstall failed', result);
  }

  /** The running agent's last word on why it is not connected. */
  async lastError(): Promise<string | undefined> {
    const script = `journalctl --output=cat --lines=50 "_SYSTEMD_INVOCATION_ID=$(systemctl show --property=InvocationID muster-agent | cut -d = -f 2)"`;
    const { stdout } = await this.#asRoot(['sh', '-c', script]);
    const reason = [...stdout.matchAll(/"reason":("(?:[^"\\]|\\.)*")/g)].at(-1)?.[1];
    return z.string().safeParse(parseJson(reason ?? null)).data;
  }

  #asRoot(words: string[], { input = [], ...options }: RunOptions = {}): Promise<CommandResult> {
    const elevation = this.#elevation;
    function* all(): Generator<string | Uint8Array> {
      yield* elevation.input;
      yield* input;
    }
    return this.#session.run(commandLine([...elevation.words, ...words]), { ...options, input: all() });
  }
}

/** A password is sent only once sudo is known to read it and to accept it, or it would become the command's input. */
async function findSudo(session: SshSession, password: string | undefined): Promise<Elevation> {
  const attempt = ({ words, input }: Elevation): Promise<CommandResult> =>
    session.run(commandLine([...words, 'true']), { input });
  const free = { words: ['sudo', '-k', '-n', '--'], input: [] };
  const result = await attempt(free);
  if (result.code === 0) return free;
  if (password === undefined)
    throw failure('this user is not root, and sudo needs --sudo-password-file or refuses it', result);
  const asked = { words: ['sudo', '-k', '-S', '-p', '', '--'], input: [`${password}\n`] };
  const second = await attempt(asked);
  if (second.code === 0) return asked;
  throw failure('sudo refused the password or the user', second);
}

function commandLine(words: string[]): string {
  return words.map(shellQuote).join(' ');
}

function failure(what: string, { code, stdout, stderr }: CommandResult): MusterError {
  const lines = (stderr.trim() || stdout.trim() || `exit code ${code}`).split('\n').filter((line) => line.trim());
  return new MusterError('unavailable', `${what}: ${lines.slice(-6).join('; ').slice(-1000)}`);
}
