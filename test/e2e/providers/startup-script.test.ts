import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { startupScript } from '@muster/providers';
import { expect, it, onTestFinished } from 'vitest';
import { INSTALL_RECORDER, runStartupScript, temporaryFolder } from '../../support/cloud/cloud-cluster.mjs';

const AWKWARD = `it's "a b" $(touch expanded) \`touch expanded\`; touch expanded \\ * $HOME`;
const SUM = createHash('sha256').update(INSTALL_RECORDER).digest('hex');

async function startMachine({ status = 200, resets = 0, programs = {} } = {}) {
  const downloads = [];
  const server = createServer(({ url, headers }, response) => {
    downloads.push([url, headers.authorization]);
    if (downloads.length <= resets) response.destroy();
    else response.writeHead(status).end(INSTALL_RECORDER);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const coordinatorUrl = `http://127.0.0.1:${server.address().port}`;
  const machine = temporaryFolder();
  mkdirSync(join(machine, 'bin'));
  for (const [name, text] of Object.entries(programs)) writeFileSync(join(machine, 'bin', name), text, { mode: 0o755 });
  const run = (worker = {}, place = {}) => {
    const config = { coordinatorUrl, joinToken: 'token', agentSums: { x64: SUM, arm64: SUM }, ...worker };
    return runStartupScript(
      startupScript(config, { sliceId: 'slice-1', region: 'us-east5', metadataUrl: coordinatorUrl, ...place }),
      machine,
    );
  };
  return { machine, downloads, coordinatorUrl, run };
}

it('keeps quotes, spaces and substitutions as text', async () => {
  const docker = '#!/bin/sh\nprintf \'%s\\n\' "$@" >"$MACHINE/pulled"\n';
  const { machine, downloads, coordinatorUrl, run } = await startMachine({ programs: { docker } });
  const { stdout, installed } = await run(
    { image: AWKWARD, dataDir: AWKWARD, joinToken: AWKWARD },
    { sliceId: AWKWARD, metadataUrl: AWKWARD },
  );
  expect(stdout).toBe('[muster-init] Starting bootstrap\n[muster-init] Bootstrap complete\n');
  expect(installed).toEqual([
    'install',
    '--join-token-file',
    '-',
    `--coordinator=${coordinatorUrl}`,
    `--gcp-slice=${AWKWARD}`,
    `--gcp-metadata-url=${AWKWARD}`,
    `--data-dir=${AWKWARD}`,
    '--allow-plain-http',
  ]);
  expect(readFileSync(join(machine, 'pulled'), 'utf8')).toBe(`pull\n--\n${AWKWARD}\n`);
  expect(readFileSync(join(machine, 'token'), 'utf8')).toBe(`${AWKWARD}\n`);
  expect(downloads).toEqual([[`/api/v1/agent-binaries/${process.arch}`, `Bearer ${AWKWARD}`]]);
  expect(existsSync(join(machine, 'expanded'))).toBe(false);
});

it('tries again when the connection breaks', async () => {
  const { downloads, run } = await startMachine({ resets: 1 });
  expect([(await run()).code, downloads.length]).toEqual([0, 2]);
});

it("waits for gcloud's snap, has the engine ask it at each pull, and pulls until that works", async () => {
  const noting = (name, then = '') => `#!/bin/sh\necho "${name} $*" >>"$MACHINE/calls"\n${then}\n`;
  const programs = {
    snap: noting('snap'),
    sleep: '#!/bin/sh\n',
    gcloud: noting('gcloud', '[ -e "$MACHINE/late" ] && touch "$MACHINE/ready"'),
    docker: noting('docker', 'touch "$MACHINE/late"; [ -e "$MACHINE/ready" ]'),
  };
  const { machine, run } = await startMachine({ programs });
  const image = 'europe-west4-docker.pkg.dev/p/r/trainer:7';
  expect((await run({ image })).code).toBe(0);
  const login = expect.stringMatching(/^gcloud auth configure-docker gcr.io,.*us-east5-docker.*,europe-west4-docker/);
  const pull = `docker pull -- ${image}`;
  const calls = readFileSync(join(machine, 'calls'), 'utf8').trim().split('\n');
  expect(calls).toEqual(['snap wait system seed.loaded', login, pull, login, pull]);
});

it('downloads nothing on a later boot', async () => {
  const { downloads, run } = await startMachine({ programs: { 'muster-agent': INSTALL_RECORDER } });
  expect(await run()).toMatchObject({ code: 0, installed: expect.arrayContaining(['install']) });
  expect(downloads).toEqual([]);
});

it.each([
  ['the agent that was downloaded has the wrong checksum', {}, { agentSums: { x64: '0', arm64: '0' } }],
  ['the coordinator has no agent binary for', {}, { agentSums: {} }],
  ['cannot download the agent from http://127.0.0.1', { status: 401 }, {}],
  [
    'Docker pull failed for test-image',
    { programs: { docker: '#!/bin/sh\nexit 1\n', sleep: '#!/bin/sh\n' } },
    { image: 'test-image' },
  ],
])('installs nothing, cleans up and says: %s', async (reason, options, worker) => {
  const { machine, run } = await startMachine(options);
  const { code, stdout, installed } = await run(worker);
  expect(stdout).toContain(`\n[muster-init] ERROR: ${reason}`);
  expect([code > 0, installed, readdirSync(machine).sort()]).toEqual([true, null, ['bin', 'startup']]);
});
