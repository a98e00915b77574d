import { type ChildProcess, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, realpathSync } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Client } from '@muster/client';
import type { Coordinator } from '@muster/coordinator';
import { selfCommand } from '@muster/service';
import { killLeftovers } from './leftovers.ts';
import { until } from './until.ts';

export const HOSTS = ['host-a', 'host-b', 'host-c'];
export const CHIPS_PER_HOST = 8;
/** How long pods, and then agents, get to stop in good order. A user's job may ask for an hour of grace. */
const STOP_TIMEOUT_MS = 3000;

type Words = [string, ...string[]];

interface Agent {
  name: string;
  child: ChildProcess;
  /** The end of its standard error, to explain a failed start. */
  said: string;
  ended: boolean;
}

/** A coordinator in this process and an agent process for each host, all in one temporary folder. */
export class DemoFleet {
  readonly folder = mkdtempSync(join(realpathSync(tmpdir()), 'muster-demo-'));
  /** Whether a browser has signed in. */
  isWatched = false;
  readonly #agents: Agent[] = [];
  #coordinator: Coordinator | undefined;
  #client: Client | undefined;

  /** Resolves once every host is ready. */
  async start(signal: AbortSignal): Promise<{ coordinator: Coordinator; client: Client }> {
    const program = agentCommand();

    const { startCoordinator } = await import('@muster/coordinator');
    const coordinator = (this.#coordinator = await startCoordinator({
      dataDir: join(this.folder, 'coordinator'),
      listen: { host: '127.0.0.1', port: 0 },
      logLevel: 'silent',
      onSignIn: () => (this.isWatched = true),
    }));
    const token = (await readFile(coordinator.adminTokenFile, 'utf8')).trim();
    const client = (this.#client = new Client({ url: coordinator.url, token }));
    for (const name of HOSTS) this.#startAgent(program, name, coordinator);

    const allReady = async (): Promise<boolean> => {
      const ended = this.#agents.find((agent) => agent.ended);
      if (ended) throw new Error(`the agent of ${ended.name} stopped: ${ended.said.trim()}`);
      const hosts = await client.list('Host');
      return hosts.filter(({ status }) => status.schedulable && status.chips.length > 0).length === HOSTS.length;
    };
    await until('the hosts to join', allReady, { signal });
    return { coordinator, client };
  }

  /** Sets what a host's simulated probe reports, as health words by chip. */
  async setFaults(host: string, faults: Record<number, string>): Promise<void> {
    const file = join(this.folder, host, 'simulated-faults.json');
    await writeFile(`${file}.new`, JSON.stringify(faults));
    await rename(`${file}.new`, file);
  }

  /** Leaves no process and no file, however far `start` got. */
  async stop(): Promise<void> {
    // Whatever the orderly steps fail to end is killed after them, so their failures need no report.
    await this.#stopPods().catch(() => {});
    await this.#stopAgents('SIGTERM').catch(() => this.#stopAgents('SIGKILL').catch(() => {}));
    try {
      await Promise.all([this.#coordinator?.close(), killLeftovers(this.folder)]);
    } finally {
      await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  #startAgent([file, ...args]: Words, name: string, { url, joinTokenFile }: Coordinator): void {
    const flags = {
      '--coordinator': url,
      '--join-token-file': joinTokenFile,
      '--data-dir': join(this.folder, name),
      '--name': name,
      '--simulate': `910b:${CHIPS_PER_HOST}`,
    };
    // Detached, so that Ctrl-C does not take the agent before it has stopped its pods.
    const child = spawn(file, [...args, 'run', ...Object.entries(flags).flat()], {
      detached: true,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const agent: Agent = { name, child, said: '', ended: false };
    child.stderr.setEncoding('utf8').on('data', (text: string) => (agent.said = (agent.said + text).slice(-2000)));
    child.on('error', ({ message }) => (agent.said = message)).on('close', () => (agent.ended = true));
    this.#agents.push(agent);
  }

  /** Pods outlive their agent by design, so they go first. */
  async #stopPods(): Promise<void> {
    const client = this.#client;
    if (client === undefined) return;
    for (const { kind, metadata } of [...(await client.list('Job')), ...(await client.list('Pool'))]) {
      await client.delete(kind, metadata.name, { namespace: metadata.namespace });
    }
    await until('the pods to end', async () => (await client.list('Pod')).length === 0, { timeoutMs: STOP_TIMEOUT_MS });
  }

  async #stopAgents(signal: NodeJS.Signals): Promise<void> {
    for (const { child } of this.#agents) child.kill(signal);
    await until('the agents to stop', () => this.#agents.every(({ ended }) => ended), { timeoutMs: STOP_TIMEOUT_MS });
  }
}

/** The agent lies beside this program, and is of the same sort: a single binary or a bundle. */
function agentCommand(): Words {
  const [file, bundle] = selfCommand();
  const agent = join(dirname(bundle ?? file), bundle === undefined ? 'muster-agent' : 'muster-agent.cjs');
  if (!existsSync(agent)) throw new Error(`the demo needs ${agent}, which is missing`);
  return bundle === undefined ? [agent] : [file, agent];
}
