// Agents beside a real container engine, in a containment. Its one image is busybox, and it can reach no registry but a test's own.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { AGENT, Cluster } from '../support/cluster.mjs';
import { Containment } from './containment.mjs';

export const IMAGE = 'localhost/busybox:1';

/** A script that leaves busybox's files in `image.tar`. */
export const MAKE_IMAGE = `mkdir -p image/bin image/etc image/srv; mkdir -m 1777 image/tmp; cp /bin/busybox image/bin
for program in $(/bin/busybox --list); do [ -e "image/bin/$program" ] || ln -s busybox "image/bin/$program"; done
tar -C image -cf image.tar .`;

/** A subclass has `engine`, which is its command, `env` for that command, and `startEngine()`. */
export class EngineBed {
  box;
  /** Its agents run inside. */
  cluster;

  static async start(options) {
    const bed = new this();
    bed.box = await Containment.start();
    try {
      await bed.#furnish(options);
      return bed;
    } catch (error) {
      await bed.stop();
      throw error;
    }
  }

  /** Runs a bash script that can call the engine. */
  sh(script) {
    return this.box.sh(script, { env: this.env });
  }

  /** Lets the engine pull from this port of the test's loopback. */
  trustRegistry(port) {
    return this.box.expose(port);
  }

  async stop() {
    await this.box.stop();
    await this.cluster?.stop();
  }

  async #furnish(options) {
    await this.startEngine();
    await this.sh(`${MAKE_IMAGE}
      ${this.engine} import --change 'ENV PATH=/bin' image.tar ${IMAGE}`);
    const cluster = (this.cluster = await Cluster.start(options));
    await this.box.expose(new URL(cluster.url).port);
    cluster.startAgent = (name, changes) => this.#startAgent(name, changes);
  }

  /** `chips` are the flags that say which the host has. */
  #startAgent(name, changes) {
    const { cluster } = this;
    const defaults = { args: [], chips: ['--simulate', '910b:8'], dataDir: join(this.box.dir, name) };
    const agent = { ...defaults, ...cluster.agents.get(name), ...changes };
    const log = fs.openSync(join(cluster.dir, `${name}.log`), 'a');
    const flags = [
      ...['--coordinator', cluster.url, '--join-token-file', join(cluster.dataDir, 'join.token'), '--name', name],
      ...['--data-dir', agent.dataDir, ...agent.chips, '--container-engine', this.engine, ...agent.args],
    ];
    // Killing the process that the test sees must kill the agent.
    const words = ['--pdeathsig', 'KILL', process.execPath, AGENT, 'run', ...flags];
    agent.process = this.box.spawn('setpriv', words, {
      env: { ...process.env, ...this.env },
      stdio: ['ignore', 'ignore', log],
    });
    fs.closeSync(log);
    cluster.agents.set(name, agent);
    return agent;
  }
}
