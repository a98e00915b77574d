import type { Architecture } from '@muster/coordinator/agent-binaries';
import { MusterError, parseJson } from '@muster/model';
import type { SshSession } from '@muster/providers/ssh';
import * as z from 'zod';
import type { AgentBinary } from './agent-source.ts';
import inspectScript from './inspect.sh';
import installScript from './install.sh';
import { architectureOf } from './platform.ts';
import { asRoot, asUser, failure, type Run, withSudo } from './remote-shell.ts';

const INSTALL_MS = 600_000;
const CHUNK_BYTES = 256 * 1024;
/** Sent to see that input arrives. A shell that reads it instead does nothing. */
const PROBE = '# muster';

const factsSchema = z.object({
  input: z.string().optional(),
  system: z.string(),
  machine: z.string(),
  libc: z.string().optional(),
  bits: z.string().optional(),
  hostname: z.string(),
  uid: z.string(),
  systemd: z.string().transform(Boolean),
  bootId: z.string(),
  agentSum: z.string(),
  installed: z.string().transform(Boolean),
  agentName: z.string(),
});
type Facts = z.infer<typeof factsSchema>;

/** A machine that the agent can run on, with systemd, on which this user can be root. */
export class Machine {
  readonly facts: Facts;
  readonly architecture: Architecture;
  /** An install has begun, and has not reported a failure. */
  mayHaveNewAgent = false;
  readonly #asRoot: Run;

  private constructor(facts: Facts, architecture: Architecture, run: Run) {
    this.facts = facts;
    this.architecture = architecture;
    this.#asRoot = run;
  }

  static async inspect(session: SshSession, sudoPassword: string | undefined): Promise<Machine> {
    const run = asUser(session);
    const result = await run(['sh', '-c', inspectScript], { input: [`${PROBE}\n`] });
    const pairs = [...result.stdout.matchAll(/muster-fact (\w+)=(.*)/g)].map((match) => match.slice(1));
    const { data: facts } = factsSchema.safeParse(Object.fromEntries(pairs));
    if (pairs.length === 0)
      throw failure(
        'its login shell ran no command, as when a startup file such as .bashrc exits or execs another shell',
        result,
      );
    if (!facts) throw failure('cannot run a shell script there', result);
    if ((facts.input ?? PROBE) !== PROBE)
      throw new MusterError(
        'invalid',
        'a startup file there, such as .bashrc, reads standard input, on which the agent is sent; let it do so only in an interactive shell',
      );
    const architecture = architectureOf(facts);
    if (!facts.systemd) throw new MusterError('invalid', 'it does not run systemd; start "muster-agent run" yourself');
    return new Machine(facts, architecture, facts.uid === '0' ? asRoot(run) : await withSudo(run, sudoPassword));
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
    this.mayHaveNewAgent = true;
    const result = await this.#asRoot(words, { input: input(), timeoutMs: INSTALL_MS });
    this.mayHaveNewAgent = result.code === 0;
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
}
