// The host's Docker or Podman, through its command.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type ContainerSupport, messageOf, MusterError } from '@muster/model';
import * as z from 'zod';
import { isBefore, knowsClone3, requireRecent } from './docker-version.ts';

export type EngineName = ContainerSupport['engine'];
export type EngineChoice = EngineName | 'auto' | 'none';

/** What tells an engine where its settings, logins and proxy are. No variable of a pod's ever reaches it. */
const ENGINE_VARIABLE =
  /^(PATH|HOME|TMPDIR|XDG_\w+|CONTAINERS_\w+|REGISTRY_AUTH_FILE|DOCKER_CONFIG|DBUS_SESSION_BUS_ADDRESS|(https?|no)_proxy)$/i;
const ANSWER_WITHIN_MS = 10_000;
/** A daemon that is unpacking images is slow to describe one. */
const INSPECT_WITHIN_MS = 30_000;

const wordsSchema = z.array(z.string()).nullish();
const imageConfigSchema = z.object({
  Entrypoint: wordsSchema,
  Cmd: wordsSchema,
  Env: wordsSchema,
  WorkingDir: z.string().nullish(),
});

export interface ImageDefaults {
  command: string[];
  workingDir: string | undefined;
  libraryPath: string | undefined;
}

function versionIn(answer: string): string {
  return /\d+\.[^\s,]+/.exec(answer)?.[0].slice(0, 64) ?? '';
}

export class ContainerEngine {
  readonly name: EngineName;
  readonly env: Record<string, string> = {};
  /** For Docker, the older of its command's and its daemon's. */
  version = '';
  /** See SYSCALL_FILTER. */
  needsSyscallFilter = false;

  private constructor(name: EngineName, agentEnv: NodeJS.ProcessEnv) {
    this.name = name;
    for (const [key, value] of Object.entries(agentEnv)) {
      if (value !== undefined && ENGINE_VARIABLE.test(key)) this.env[key] = value;
    }
  }

  /** The first engine that answers, and what is wrong with each before it that is installed or was asked for. */
  static async find(
    choice: EngineChoice,
    agentEnv: NodeJS.ProcessEnv,
  ): Promise<{ engine: ContainerEngine | null; problems: string[]; isInstalled: boolean }> {
    const problems: string[] = [];
    let isInstalled = false;
    for (const name of (['docker', 'podman'] as const).filter((each) => choice === each || choice === 'auto')) {
      const engine = new ContainerEngine(name, agentEnv);
      try {
        await engine.#examine();
        return { engine, problems, isInstalled: true };
      } catch (error) {
        const isAbsent = error instanceof MusterError && error.code === 'notFound';
        isInstalled ||= !isAbsent;
        if (!isAbsent || choice === name) problems.push(`${name} does not work: ${messageOf(error)}`);
      }
    }
    return { engine: null, problems, isInstalled };
  }

  /** Asks no more of Podman, whose other commands set up its storage on a host that may never use it. */
  async #examine(): Promise<void> {
    const answer = await this.#ask('--version');
    this.version = versionIn(answer);
    if (this.name === 'podman') return;
    if (/podman/i.test(answer)) throw new MusterError('notFound', 'it is Podman by another name');
    requireRecent('command', this.version);
    const daemon = requireRecent('daemon', versionIn(await this.#ask('version', '--format', '{{.Server.Version}}')));
    if (!isBefore(this.version, daemon)) this.version = daemon;
    if (knowsClone3(daemon)) return;
    // A filter that the admin chose stays, and a daemon without seccomp would refuse one.
    const options = await this.#ask('info', '--format', '{{json .SecurityOptions}}').catch(() => '');
    this.needsSyscallFilter = options.includes('"name=seccomp,profile=default"');
  }

  /** Whether Docker's --runtime takes this name. */
  async hasRuntime(name: string): Promise<boolean> {
    const text = await this.#ask('info', '--format', '{{json .Runtimes}}');
    return name in z.record(z.string(), z.unknown()).parse(JSON.parse(text) ?? {});
  }

  #ask(...args: string[]): Promise<string> {
    return this.run(args, { timeout: ANSWER_WITHIN_MS });
  }

  /** Resolves to the output. A failure has the engine's last line as its message. */
  async run(
    args: string[],
    options: { cwd?: string; signal?: AbortSignal; timeout?: number; env?: Record<string, string> } = {},
  ): Promise<string> {
    try {
      return (await promisify(execFile)(this.name, args, { ...options, env: { ...this.env, ...options.env } })).stdout;
    } catch (cause) {
      const { code, stderr = '', killed } = cause as { code?: unknown; stderr?: string; killed?: boolean };
      if (code === 'ENOENT') throw new MusterError('notFound', `${this.name} is not on PATH`, { cause });
      // Docker follows the cause with a pointer to its help.
      const lines = stderr
        .split('\n')
        .filter((line) => line.trim() !== '' && !/^(See|Run) 'docker .*--help'/.test(line));
      const lastLine = killed ? 'it did not answer in time' : lines.at(-1)?.trim();
      throw new MusterError('unavailable', lastLine || messageOf(cause), { cause });
    }
  }

  /** Throws if the host does not have the image. */
  async inspect(image: string, options: { cwd: string; signal: AbortSignal }): Promise<ImageDefaults> {
    const text = await this.run(['image', 'inspect', '--format', '{{json .Config}}', image], {
      ...options,
      timeout: INSPECT_WITHIN_MS,
    });
    const { Entrypoint, Cmd, Env, WorkingDir } = imageConfigSchema.parse(JSON.parse(text) ?? {});
    const workingDir = WorkingDir && WorkingDir !== '/' ? WorkingDir : undefined;
    const libraryPath = Env?.findLast((entry) => entry.startsWith('LD_LIBRARY_PATH='))?.replace(/^\w+=/, '');
    return { command: [...(Entrypoint ?? []), ...(Cmd ?? [])], workingDir, libraryPath };
  }
}
