import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Api } from './api.ts';

function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

/** The server takes only the token that is in the file `token`. */
async function connect(user) {
  const file = join.bind(null, folder());
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', file('key')];
  const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
  execFileSync('openssl', ['req', '-x509', ...key, ...subject, '-out', file('ca')], { stdio: 'ignore' });
  const server = createServer(
    { key: readFileSync(file('key')), cert: readFileSync(file('ca')) },
    ({ headers }, response) => {
      const isValid = headers.authorization === `Bearer ${readFileSync(file('token'), 'utf8').trim()}`;
      response.writeHead(isValid ? 200 : 401).end('{}');
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const status = '{\\"token\\": \\"$(cat "${0%/*}/token")\\", \\"expirationTimestamp\\": \\"2999-01-01T00:00:00Z\\"}';
  writeFileSync(file('plugin'), `#!/bin/sh\ntest "$KUBERNETES_EXEC_INFO" && echo "{\\"status\\": ${status}}"`, {
    mode: 0o755,
  });
  writeFileSync(file('token'), 'first\n');
  const cluster = { server: `https://127.0.0.1:${server.address().port}`, 'certificate-authority': 'ca' };
  const config = {
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    'current-context': 'c',
  };
  writeFileSync(file('config'), JSON.stringify(config));
  onTestFinished(() => server.close().closeAllConnections());
  return { api: new Api({ kubeconfig: file('config') }, () => true), file };
}

test.each([
  ['a token file', { tokenFile: 'token' }],
  ['a plugin', { exec: { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin' } }],
])('%s beside the kubeconfig is read again once its token is refused', async (_, user) => {
  const { api, file } = await connect(user);
  await api.call('GET', '/');
  writeFileSync(file('token'), 'second\n');
  await expect(api.call('GET', '/')).rejects.toMatchObject({ status: 401 });
  await expect(api.call('GET', '/')).resolves.toEqual({});
});

test('a token file that is missing is named at the start', async () => {
  await expect(connect({ tokenFile: 'gone' })).rejects.toThrow(/cannot read the kubeconfig .*no such file.*gone/);
});

test.each([
  ['', /: it is empty, or not a kubeconfig$/],
  ['kind: Pod', /has no current-context with a cluster$/],
  ['token: [secret', /: unexpected end of the stream.*$/],
])('the kubeconfig %j is refused with its cause', (text, cause) => {
  const kubeconfig = join(folder(), 'config');
  writeFileSync(kubeconfig, text);
  expect(() => new Api({ kubeconfig }, () => false)).toThrow(cause);
});
