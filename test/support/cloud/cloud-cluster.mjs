// A real coordinator on a loopback cloud, whose machines run the real startup script and then real agents.
import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Cluster } from '../cluster.mjs';
import { LoopbackCloud, PROJECT, TOKEN } from './loopback-cloud.mjs';
import { MetadataServer } from './metadata-server.mjs';

/** Served in place of the agent's binary, since `install` needs systemd. It notes what it was asked to install. */
export const INSTALL_RECORDER = '#!/bin/sh\ncat >"$MACHINE/token"\nprintf \'%s\\0\' "$@" >"$MACHINE/arguments"\n';

export function temporaryFolder() {
  const dir = fs.mkdtempSync(join(tmpdir(), 'muster-test-'));
  onTestFinished(() => fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Runs a startup script in the folder `machine`. `installed` is the words that the agent's binary was given. */
export async function runStartupScript(script, machine, { signal } = {}) {
  fs.mkdirSync(machine, { recursive: true });
  fs.writeFileSync(join(machine, 'startup'), script);
  // Never the gcloud or the snaps of the machine that runs the tests.
  fs.mkdirSync(join(machine, 'bin'), { recursive: true });
  for (const file of ['gcloud', 'snap'].map((name) => join(machine, 'bin', name)))
    if (!fs.existsSync(file)) fs.writeFileSync(file, '#!/bin/sh\nexit 1\n', { mode: 0o755 });
  const env = { PATH: `${machine}/bin:/usr/bin:/bin`, TMPDIR: machine, MACHINE: machine };
  const result = await new Promise((resolve) => {
    execFile('sh', ['startup'], { cwd: machine, env, signal }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
  const record = join(machine, 'arguments');
  return {
    ...result,
    installed: fs.existsSync(record) ? fs.readFileSync(record, 'utf8').split('\0').slice(0, -1) : null,
  };
}

export async function startCloudCluster({ serveArgs = [], agentBinary = INSTALL_RECORDER } = {}) {
  const dir = temporaryFolder();
  const [cloud, metadata] = await Promise.all([new LoopbackCloud().listen(), new MetadataServer().listen()]);
  const endpoints = { ...cloud.endpoints, metadata: metadata.urlOf('any') };
  const settings = { gcp: { project: PROJECT, accessTokenFile: 'access-token', endpoints } };
  fs.writeFileSync(join(dir, 'access-token'), TOKEN);
  fs.writeFileSync(join(dir, 'providers.yaml'), JSON.stringify(settings));
  if (agentBinary !== null) fs.writeFileSync(join(dir, 'muster-agent'), agentBinary);
  const flags = ['--providers', join(dir, 'providers.yaml'), '--agent-binaries', dir];
  const cluster = await Cluster.start({ serveArgs: [...flags, ...serveArgs] });
  /** By slice: aborted when its machines stop. */
  const power = new Map();
  const work = [];

  async function boot({ id, type, workers, script }, index) {
    const name = `${id}-worker-${index}`;
    const machine = join(dir, name);
    const { signal } = power.get(id);
    const { stdout, installed } = await runStartupScript(script, machine, { signal });
    cloud.serialLogs.set(id, stdout);
    if (!installed || signal.aborted) return;
    const args = [
      ...installed.slice(1).map((word) => (word === '-' ? join(machine, 'token') : word)),
      `--gcp-metadata-url=${metadata.add(name, type && { id, type, workers, index })}`,
      ...(type ? ['--simulate', 'v5e:4'] : ['--vendor', 'none', '--host-checks', 'off']),
    ];
    cluster.startAgent(name, { isEnrolled: true, args });
  }

  cloud.on('boot', (slice) => {
    power.set(slice.id, new AbortController());
    for (let index = 0; index < slice.workers; index++) work.push(boot(slice, index));
  });
  cloud.on('halt', (id) => {
    power.get(id)?.abort();
    for (const name of cluster.agents.keys()) if (name.startsWith(`${id}-worker-`)) work.push(cluster.killHost(name));
  });

  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(cluster.log('coordinator'), cloud.serialLogs);
    cloud.close();
    for (const each of power.values()) each.abort();
    await Promise.allSettled(work);
    await cluster.stop();
    metadata.close();
    expect(cloud.violations).toEqual([]);
  });
  return { cluster, cloud, metadata, dir };
}

export function scaleGroup(name, spec) {
  return { apiVersion: 'muster.dev/v1', kind: 'ScaleGroup', metadata: { name }, spec };
}
