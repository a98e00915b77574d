// A Docker daemon whose socket and data are in the containment's own /run and /var/lib.
// MUSTER_TEST_DOCKER names a folder whose `docker` and `dockerd` are used in place of Debian's.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { EngineBed } from './container-engine.mjs';
import { CACHE } from './containment.mjs';

const FOLDERS = [process.env.MUSTER_TEST_DOCKER, join(CACHE, 'docker/usr/bin'), join(CACHE, 'docker/usr/sbin')];

/** The `opt` plugin would make a folder on the machine. */
const CONTAINERD_CONF = `version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
`;
const DAEMON_CONF = {
  containerd: '/run/containerd/containerd.sock',
  'deprecated-key-path': '/run/docker-key.json',
  'storage-driver': 'overlay2',
  'oom-score-adjust': 0,
  bridge: 'none',
  iptables: false,
  'ip-forward': false,
  'ip-masq': false,
  // Some hosts have this, and a pod's first process must still be its own.
  init: true,
};

const AWAIT =
  'await() { timeout 30 sh -c "until $1; do sleep 0.05; done" >/dev/null 2>&1 || { cat ./*.log; false; }; }';

export class DockerBed extends EngineBed {
  engine = 'docker';

  get env() {
    const PATH = [...FOLDERS, process.env.PATH].filter(Boolean).join(':');
    return { PATH, HOME: this.box.dir, DOCKER_HOST: undefined, DOCKER_CONTEXT: undefined, DOCKER_CONFIG: undefined };
  }

  async startEngine() {
    writeFileSync(join(this.box.dir, 'containerd.toml'), CONTAINERD_CONF);
    writeFileSync(join(this.box.dir, 'daemon.json'), JSON.stringify(DAEMON_CONF));
    await this.sh(`${AWAIT}
      containerd --config containerd.toml >containerd.log 2>&1 &
      await 'test -S ${DAEMON_CONF.containerd}'`);
    await this.startDaemon();
  }

  async startDaemon() {
    // With `container` set, it loads no AppArmor profile into the machine's kernel.
    await this.sh(`${AWAIT}
      container=bed dockerd --config-file daemon.json --pidfile "$PWD/dockerd.pid" >dockerd.log 2>&1 &
      await 'docker version'`);
  }

  /** It gives its containers 10 s, and then kills them. */
  async stopDaemon() {
    await this.sh(`${AWAIT}
      kill "$(cat dockerd.pid)"
      await '! test -e dockerd.pid'`);
  }
}
