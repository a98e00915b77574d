import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { temporaryFolder } from '../../../../test/support/cloud/cloud-cluster.mjs';
import { MetadataServer } from '../../../../test/support/cloud/metadata-server.mjs';
import { ContainerEngine } from '../container/engine.ts';
import { Images } from '../container/images.ts';
import { Metadata } from './metadata.ts';
import { googleLogins } from './registry-logins.ts';

/** Notes each pull with its login. It refuses the machine's account an image of the project `theirs`. */
const DOCKER = `#!/bin/sh
case $1 in
pull)
  echo "\${DOCKER_CONFIG:--} $(cat "\${DOCKER_CONFIG:-.}/config.json" 2>/dev/null)" >>pulls
  case $2,$DOCKER_CONFIG in */theirs/*,?*) exit 1 ;; esac
  echo "$2" >>images ;;
image) grep -qxF "$5" images && echo {} ;;
*) echo 27.0.1 ;;
esac`;

async function start() {
  const server = await new MetadataServer().listen();
  onTestFinished(() => server.close());
  const dir = temporaryFolder();
  writeFileSync(join(dir, 'docker'), DOCKER, { mode: 0o755 });
  const { engine } = await ContainerEngine.find('docker', { PATH: `${dir}:/usr/bin:/bin` });
  const images = new Images(engine!, dir, googleLogins(new Metadata(server.add('vm'), { warn() {} })));
  return {
    server,
    issue: (token: string) => server.set('vm', 'service-accounts/default/token', `{"access_token":"${token}"}`),
    pull: (image: string) => images.ensure(image, { signal: new AbortController().signal, explain() {} }),
    logins: () =>
      readFileSync(join(dir, 'pulls'), 'utf8')
        .trim()
        .split('\n')
        .map((line) => {
          const [folder, config] = line.split(' ');
          if (folder === '-') return "the engine's own";
          expect(existsSync(folder)).toBe(false);
          const [[registry, { auth }]] = Object.entries(JSON.parse(config).auths);
          return `${atob(auth)}@${registry}`;
        }),
  };
}

it('each pull from a registry of Google has the token of that moment, and leaves none behind', async () => {
  const { issue, pull, logins } = await start();
  issue('first');
  await pull('me-west1-docker.pkg.dev/p/r/a');
  issue('second');
  await pull('eu.gcr.io/p/b');
  expect(logins()).toEqual(['oauth2accesstoken:first@me-west1-docker.pkg.dev', 'oauth2accesstoken:second@eu.gcr.io']);
});

it.each(['ghcr.io/a/b', 'registry.test/us-docker.pkg.dev/b', 'gcr.io.test/a', 'notgcr.io/a'])(
  'no token is fetched for %s',
  async (image) => {
    const { issue, pull, logins, server } = await start();
    issue('secret');
    await pull(image);
    expect([logins(), server.requests]).toEqual([["the engine's own"], []]);
  },
);

it("the engine's own logins serve where the machine has no account, or its account is refused", async () => {
  const { issue, pull, logins } = await start();
  await pull('gcr.io/public/a');
  issue('ours');
  await pull('gcr.io/theirs/b');
  expect(logins()).toEqual(["the engine's own", 'oauth2accesstoken:ours@gcr.io', "the engine's own"]);
});
