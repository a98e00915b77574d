import { afterAll, beforeAll } from 'vitest';
import { IMAGE, PodmanBed } from '../beds/podman.mjs';
import { runtimeContract } from '../support/runtime-contract.ts';
import { processesContract } from '../support/processes-contract.ts';

let bed: PodmanBed;
beforeAll(async () => {
  bed = await PodmanBed.start();
  await bed.cluster.addHost('a', { args: ['--pod-user', 'nobody'] });
});
afterAll(() => bed?.stop());

const runtime = () => ({ cluster: bed.cluster, host: 'a', template: { image: IMAGE } });
runtimeContract(runtime);
processesContract(runtime);
