import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ContainerEngine } from './engine.ts';

/** A fresh `user:password` for a registry, if the host has one. */
export type RegistryLogins = (registry: string) => Promise<string | undefined>;

/** A login serves this pull alone, so that none is left to expire in the engine's settings. */
export async function pull(
  engine: ContainerEngine,
  image: string,
  { logins, ...options }: { logins: RegistryLogins | undefined; cwd: string; signal: AbortSignal },
): Promise<unknown> {
  const run = (env = {}): Promise<string> => engine.run(['pull', image], { ...options, env });
  const [registry = ''] = image.split('/');
  const login = await logins?.(registry);
  if (login === undefined) return run();
  const folder = await mkdtemp(join(tmpdir(), 'muster-login-'));
  try {
    const file = join(folder, 'config.json');
    await writeFile(file, JSON.stringify({ auths: { [registry]: { auth: btoa(login) } } }), { mode: 0o600 });
    return await run({ DOCKER_CONFIG: folder, REGISTRY_AUTH_FILE: file });
  } catch (error) {
    // The engine may have a login of its own, as for another project.
    return await run().catch(() => Promise.reject(error as Error));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
