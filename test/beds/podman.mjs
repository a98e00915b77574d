import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EngineBed } from './container-engine.mjs';

export { IMAGE, MAKE_IMAGE } from './container-engine.mjs';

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

export class PodmanBed extends EngineBed {
  engine = 'podman';

  get env() {
    const { dir } = this.box;
    return {
      CONTAINERS_CONF: join(dir, 'containers.conf'),
      CONTAINERS_REGISTRIES_CONF: join(dir, 'registries.conf'),
      HOME: dir,
    };
  }

  async startEngine() {
    writeFileSync(this.env.CONTAINERS_CONF, CONTAINERS_CONF);
    writeFileSync(this.env.CONTAINERS_REGISTRIES_CONF, '');
    // Podman keeps its locks there.
    await this.sh('mount -t tmpfs tmpfs /dev/shm');
  }

  trustRegistry(port) {
    const conf = `[[registry]]\nlocation = "127.0.0.1:${port}"\ninsecure = true\n`;
    writeFileSync(this.env.CONTAINERS_REGISTRIES_CONF, conf);
    return super.trustRegistry(port);
  }
}
