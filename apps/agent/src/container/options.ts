import { resolve } from 'node:path';
import { type ChipFacts, limits, type Logger, MusterError } from '@muster/model';
import type { Finding } from '@muster/probes';
import type { HealthFlags, PodFlags } from '../options.ts';
import { takesGpusFlag } from './docker-version.ts';
import { EngineWatch } from './engine-watch.ts';
import { ContainerEngine, type EngineChoice } from './engine.ts';
import type { RegistryLogins } from './pull.ts';

type Flags = PodFlags & Pick<HealthFlags, 'simulate'>;

/** Many simulated hosts may share a machine, and most of them never run a container. */
function choiceOf({ containerEngine, simulate }: Flags): EngineChoice {
  return containerEngine ?? (simulate === undefined ? 'auto' : 'none');
}

/** A host without a working engine still runs plain processes. */
export function watchEngine(
  flags: Flags & Pick<HealthFlags, 'hostRoot'>,
  dataDir: string,
  logger: Logger,
  logins?: RegistryLogins,
): Promise<EngineWatch> {
  const allowedMounts = (flags.allowMount ?? []).map((folder) => resolve(folder));
  if (allowedMounts.length > limits.mounts) {
    throw new MusterError('invalid', `--allow-mount takes at most ${limits.mounts} folders`);
  }
  const settings = { dataDir, allowedMounts, hostRoot: flags.hostRoot, logins };
  return EngineWatch.start({ ...settings, choice: choiceOf(flags), agentEnv: process.env, logger });
}

export async function examineContainers(flags: Flags, vendor: ChipFacts['vendor'] | null): Promise<Finding[]> {
  const choice = choiceOf(flags);
  const { engine, problems } = await ContainerEngine.find(choice, process.env);
  const passedOver = problems.map((text): Finding => ({ status: choice === 'auto' ? 'warning' : 'problem', text }));
  if (engine) {
    const found: Finding = { status: 'ok', text: `pods with an image run in ${engine.name} ${engine.version}` };
    return [found, ...passedOver, ...(vendor === 'nvidia' ? await examineGpuRuntime(engine) : [])];
  }
  if (problems.length > 0 || choice === 'none') return passedOver;
  return [{ status: 'warning', text: 'neither Podman nor Docker was found, and `image` needs one' }];
}

async function examineGpuRuntime(engine: ContainerEngine): Promise<Finding[]> {
  if (engine.name !== 'docker' || takesGpusFlag(engine.version) || (await engine.hasRuntime('nvidia'))) return [];
  const text = `docker ${engine.version} needs a runtime named nvidia to give a container GPUs; install nvidia-docker2, or Docker 19.03 or later`;
  return [{ status: 'problem', text }];
}
