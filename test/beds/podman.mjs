// Agents beside a real Podman, in a containment. Its one image is busybox, and it can reach no registry but a test's own.
import * as fs from 'node:fs';
import { join } from 'node:path';
import { AGENT, Cluster } from '../support/cluster.mjs';
import { Containment } from './containment.mjs';

export const IMAGE = 'localhost/busybox:1';

/** What Podman needs on a machine without systemd or a writable /proc/sys. */
const CONTAINERS_CONF = `[containers]
default_sysctls = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
[network]
network_config_dir = "/run/networks"
`;

/** A script that leaves busybox's files in `image.tar`. */
export const MAKE_IMAGE = `mkdir -p image/bin image/etc image/srv; mkdir -m 1777 image/tmp; cp /bin/busybox image/bin
for program in $(/bin/busybox --list); do [ -e "image/bin/$program" ] || ln -s busybox "image/bin/$program"; done
tar -C image -cf image.tar .`;

export class PodmanBed {
  box;
  /** Its agents run inside. */
  cluster;

  static async start(options) {
    const bed = new PodmanBed();
    bed.box = await Containment.start();
    try {
      await bed.#furnish(options);
      return bed;
    } catch (error) {
      await bed.stop();
      throw error;
    }
  }

  get #env() {
    const { dir } = this.box;
    return {
      CONTAINERS_CONF: join(dir, 'containers.conf'),
      CONTAINERS_REGISTRIES_CONF: join(dir, 'registries.conf'),
      HOME: dir,
    };
  }

  /** Runs a bash script that can call `podman`. */
  sh(script) {
    return this.box.sh(script, { env: this.#env });
  }

  /** Lets Podman pull from this port of the test's loopback. */
  async trustRegistry(port) {
    fs.writeFileSync(
      this.#env.CONTAINERS_REGISTRIES_CONF,
      `[[registry]]\nlocation = "127.0.0.1:${port}"\ninsecure = true\n`,
    );
    await this.box.expose(port);
  }

  async stop() {
    await this.box.stop();
    await this.cluster?.stop();
  }

  async #furnish(options) {
    fs.writeFileSync(this.#env.CONTAINERS_CONF, CONTAINERS_CONF);
    fs.writeFileSync(this.#env.CONTAINERS_REGISTRIES_CONF, '');
    // Podman keeps its locks there.
    await this.sh(`mount -t tmpfs tmpfs /dev/shm
      ${MAKE_IMAGE}
      podman import --quiet --change 'ENV PATH=/bin' image.tar ${IMAGE}`);
    const cluster = (this.cluster = await Cluster.start(options));
    await this.box.expose(new URL(cluster.url).port);
    cluster.startAgent = (name, changes) => this.#startAgent(name, changes);
  }

  #startAgent(name, changes) {
    const { cluster } = this;
    const agent = { args: [], dataDir: join(this.box.dir, name), ...cluster.agents.get(name), ...changes };
    const log = fs.openSync(join(cluster.dir, `${name}.log`), 'a');
    const flags = [
      ...['--coordinator', cluster.url, '--join-token-file', join(cluster.dataDir, 'join.token'), '--name', name],
      ...['--data-dir', agent.dataDir, '--simulate', '910b:8', '--container-engine', 'podman', ...agent.args],
    ];
    // Killing the process that the test sees must kill the agent.
    const words = ['--pdeathsig', 'KILL', process.execPath, AGENT, 'run', ...flags];
    agent.process = this.box.spawn('setpriv', words, {
      env: { ...process.env, ...this.#env },
      stdio: ['ignore', 'ignore', log],
    });
    fs.closeSync(log);
    cluster.agents.set(name, agent);
    return agent;
  }
}
