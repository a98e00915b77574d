import { afterAll, beforeAll } from 'vitest';
import { IMAGE } from '../beds/container-engine.mjs';
import { DockerBed } from '../beds/docker.mjs';
import { runtimeContract } from '../support/runtime-contract.ts';
import { processesContract } from '../support/processes-contract.ts';

let bed: DockerBed;
beforeAll(async () => {
  bed = await DockerBed.start();
  await bed.cluster.addHost('a', { args: ['--pod-user', 'nobody'] });
});
afterAll(() => bed?.stop());

const runtime = () => ({ cluster: bed.cluster, host: 'a', template: { image: IMAGE } });
runtimeContract(runtime);
processesContract(runtime);
