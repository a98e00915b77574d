import { afterAll, beforeAll, expect, test } from 'vitest';
import { SYSCALL_FILTER } from '../../apps/agent/src/container/docker-version.ts';
import { IMAGE } from '../beds/container-engine.mjs';
import { DockerBed } from '../beds/docker.mjs';
import { job, until } from '../support/cluster.mjs';
import { runtimeContract } from '../support/runtime-contract.ts';
import { processesContract } from '../support/processes-contract.ts';

let bed: DockerBed;
beforeAll(async () => {
  bed = await DockerBed.start();
  await bed.cluster.addHost('a', { args: ['--pod-user', 'nobody', '--check-interval', '1s'] });
});
afterAll(() => bed?.stop());

const runtime = () => ({ cluster: bed.cluster, host: 'a', template: { image: IMAGE } });
runtimeContract(runtime);
processesContract(runtime);

test("under the filter for older daemons, the machine's glibc starts a thread, and no user namespace can be made", async () => {
  const source = `#include <pthread.h>
    void *run(void *unused) { return unused; }
    int main() { pthread_t thread; return pthread_create(&thread, 0, run, 0); }`;
  const output = await bed.sh(`echo '${source}' | cc -x c -static -pthread -o threads -
    echo '${JSON.stringify(SYSCALL_FILTER)}' >filter.json
    docker run --rm --network=host --security-opt=seccomp=filter.json --volume="$PWD/threads:/threads" ${IMAGE} \\
      sh -c '/threads && echo started; unshare -U true 2>&1 || true'`);
  expect(output).toMatch(/^started\nunshare: .*Operation not permitted$/);
});

test('a job outlives the daemon at no cost in retries, and its host says why it waits', async () => {
  const { cluster } = bed;
  await cluster.apply(job('train', { image: IMAGE, command: ['sleep', '600'], recovery: { retries: 0 } }));
  await cluster.jobReaches('train', { phase: 'Running' });
  await bed.stopDaemon();
  await until('the job to wait for the engine', async () =>
    (await cluster.get('jobs', 'train')).status.reason.includes('whose docker does not work'),
  );
  expect((await cluster.get('hosts', 'a')).status.conditions).toMatchObject([{ name: 'containers', severity: 'Note' }]);
  await bed.startDaemon();
  await cluster.jobReaches('train', { phase: 'Running' });
  await cluster.delete('jobs', 'train');
});
