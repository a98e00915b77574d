import { realpath } from 'node:fs/promises';
import { allowsMount, codeOf, isWithin, messageOf, type Mount, targetOf } from '@muster/model';

export function bindFlag(source: string, target: string, readOnly: boolean): string {
  if (/[,"\n]/.test(source)) throw new Error(`cannot mount ${source}, which has a comma, quote or line break`);
  return `--mount=type=bind,source=${source},target=${target}${readOnly ? ',readonly' : ''}`;
}

/** The engine's flags for a pod's own mounts. Throws for one that is missing, or that leads outside `allowedMounts`. */
export async function mountFlags(mounts: Mount[], allowedMounts: string[]): Promise<string[]> {
  if (mounts.length === 0) return [];
  const allowed = await Promise.all(allowedMounts.map((folder) => realpath(folder).catch(() => folder)));
  const flagOf = async (mount: Mount): Promise<string> => {
    const refusal = (why: string): Error => new Error(`cannot mount ${mount.hostPath}: ${why}`);
    if (!allowsMount({ allowedMounts }, mount)) throw refusal("the agent's --allow-mount does not cover it");
    const source = await realpath(mount.hostPath).catch((error: unknown) => {
      throw refusal(codeOf(error) === 'ENOENT' ? 'this host has no such path' : messageOf(error));
    });
    if (!allowed.some((folder) => isWithin(folder, source))) throw refusal('a link leads it outside --allow-mount');
    return bindFlag(source, targetOf(mount), mount.readOnly);
  };
  return Promise.all(mounts.map(flagOf));
}
