import { readdir, readFile } from 'node:fs/promises';
import { quietly } from '@muster/model';
import { until } from './until.ts';

/**
 * Kills the pods that no agent stopped: one that ignores SIGTERM, or whose agent the user killed to see a host get lost.
 * A pod's processes and its wrapper all have its peers file, which lies in the demo's folder, in their environment.
 */
export async function killLeftovers(folder: string): Promise<void> {
  await until("the demo's last processes to end", async () => {
    let isClear = true;
    for (const pid of (await readdir('/proc').catch(() => [])).filter((name) => /^\d+$/.test(name))) {
      const environment = await readFile(`/proc/${pid}/environ`, 'utf8').catch(() => '');
      if (!environment.includes(`MUSTER_PEERS=${folder}/`)) continue;
      isClear = false;
      quietly(() => process.kill(Number(pid), 'SIGKILL'));
    }
    return isClear;
  });
}
