import { afterAll, beforeAll } from 'vitest';
import { Cluster } from '../support/cluster.mjs';
import { runtimeContract } from '../support/runtime-contract.ts';
import { processesContract } from '../support/processes-contract.ts';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await Cluster.start({ hosts: ['a'] });
});
afterAll(() => cluster.stop());

const runtime = () => ({ cluster, host: 'a' });
runtimeContract(runtime);
processesContract(runtime);
