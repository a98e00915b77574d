// Whether the host's engine works. It is asked at the start, when a pod meets trouble, and in each round of checks while it does not.
import { type ContainerSupport, type HostCondition, type Logger, MusterError, TROUBLE_CHARACTERS } from '@muster/model';
import type { HostCheck } from '@muster/probes';
import { Containers, type ContainersOptions } from './containers.ts';
import { ContainerEngine, type EngineChoice } from './engine.ts';

export interface EngineWatchOptions extends Omit<ContainersOptions, 'requireEngine'> {
  choice: EngineChoice;
  agentEnv: NodeJS.ProcessEnv;
  logger: Logger;
}

export class EngineWatch implements HostCheck {
  readonly name = 'containers';
  /** Called when `support` or the condition has changed. */
  onChange: (() => void) | undefined;
  readonly #options: EngineWatchOptions;
  #containers: Containers | null = null;
  #problem: string | undefined;
  #isInstalled = false;
  #looking: Promise<void> | null = null;

  private constructor(options: EngineWatchOptions) {
    this.#options = options;
  }

  static async start(options: EngineWatchOptions): Promise<EngineWatch> {
    const watch = new EngineWatch(options);
    await watch.#look();
    return watch;
  }

  /** Null until an engine has worked. The agent then keeps to that one, which has its pods. */
  get containers(): Containers | null {
    return this.#containers;
  }

  get support(): ContainerSupport | undefined {
    const problem = this.#problem;
    return this.#containers ? { ...this.#containers.support, ...(problem !== undefined && { problem }) } : undefined;
  }

  /** Asks the engine now. Undefined if it works. */
  async findProblem(): Promise<string | undefined> {
    await (this.#looking ??= this.#look().finally(() => (this.#looking = null)));
    return this.#problem;
  }

  /** Does not wait for the engine, as a check that hangs would keep plain processes off the host too. */
  run(): Promise<HostCondition[]> {
    const message = this.#problem;
    if (message === undefined) return Promise.resolve([]);
    if (this.#isInstalled) void this.findProblem();
    return Promise.resolve([{ name: this.name, severity: 'Note', message }]);
  }

  async #look(): Promise<void> {
    const { choice, agentEnv, logger } = this.#options;
    const found = await ContainerEngine.find(this.#containers?.support.engine ?? choice, agentEnv);
    const { engine, problems } = found;
    this.#isInstalled ||= found.isInstalled;
    const problem = engine ? undefined : problems.join('; ').slice(0, TROUBLE_CHARACTERS) || undefined;
    if (problem === this.#problem && (this.#containers || !engine)) return;
    this.#problem = problem;
    for (const each of problems) logger.warn({}, each);
    if (engine) {
      // Made anew, as the engine may have been down for an upgrade.
      this.#containers = new Containers(engine, { ...this.#options, requireEngine: () => this.#require() });
      logger.info({ engine: engine.name, version: engine.version }, 'pods with an image can run here');
    }
    this.onChange?.();
  }

  async #require(): Promise<void> {
    const problem = await this.findProblem();
    if (problem !== undefined) throw new MusterError('unavailable', problem);
  }
}
