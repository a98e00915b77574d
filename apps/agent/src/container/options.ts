import { resolve } from 'node:path';
import { limits, type Logger, MusterError } from '@muster/model';
import type { Finding } from '@muster/probes';
import type { HealthFlags, PodFlags } from '../options.ts';
import { Containers } from './containers.ts';
import { ContainerEngine, type EngineChoice } from './engine.ts';

type Flags = PodFlags & Pick<HealthFlags, 'simulate'>;

/** Many simulated hosts may share a machine, and most of them never run a container. */
function choiceOf({ containerEngine, simulate }: Flags): EngineChoice {
  return containerEngine ?? (simulate === undefined ? 'auto' : 'none');
}

/** Null on a host without a working engine, which still runs plain processes. */
export async function containersOf(flags: Flags, dataDir: string, logger: Logger): Promise<Containers | null> {
  const allowedMounts = (flags.allowMount ?? []).map((folder) => resolve(folder));
  if (allowedMounts.length > limits.mounts) {
    throw new MusterError('invalid', `--allow-mount takes at most ${limits.mounts} folders`);
  }
  const { engine, problems } = await ContainerEngine.find(choiceOf(flags), process.env);
  for (const problem of problems) logger.warn({}, problem);
  if (engine) logger.info({ engine: engine.name, version: engine.version }, 'pods with an image can run here');
  return engine && new Containers(engine, { dataDir, allowedMounts });
}

export async function examineContainers(flags: Flags): Promise<Finding[]> {
  const choice = choiceOf(flags);
  const { engine, problems } = await ContainerEngine.find(choice, process.env);
  if (engine) return [{ status: 'ok', text: `pods with an image run in ${engine.name} ${engine.version}` }];
  if (problems.length > 0) return problems.map((text) => ({ status: choice === 'auto' ? 'warning' : 'problem', text }));
  return choice === 'none'
    ? []
    : [{ status: 'warning', text: 'neither Podman nor Docker was found, and `image` needs one' }];
}
