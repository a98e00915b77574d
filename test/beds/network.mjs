// A coordinator and hosts that can be cut off, frozen, killed and filled up, all within one containment. Each has a
// network namespace and a small disk of its own. Pids here, as in the pods, are the containment's.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { AGENT, Cluster, isAlive, MUSTER, until } from '../support/cluster.mjs';
import { Containment } from './containment.mjs';

export const COORDINATOR = 'coordinator';
const PORT = 7420;
const ADDRESS = '192.0.2.1';
const SUBNET = '192.0.2.0/24';

/** Rules for the coordinator's side of a host's cable, so that neither program's own writes fail. */
export const CUTS = {
  'both ways': { input: 'drop', output: 'drop' },
  'towards the coordinator': { input: 'drop' },
  'towards the host': { output: 'drop' },
  'with resets': { input: 'meta l4proto tcp reject with tcp reset' },
  'for large packets': { input: 'meta length > 700 drop', output: 'meta length > 700 drop' },
};

export class Network extends Cluster {
  #box;
  /** The containment's files, from outside. */
  #root;
  #serveArgs;
  #pids = new Map();

  static async start({ hosts = [], serveArgs = [] }) {
    const network = new Network();
    network.#serveArgs = serveArgs;
    try {
      await network.#build();
      await Promise.all(hosts.map((name) => network.addHost(name)));
      return network;
    } catch (error) {
      await network.stop();
      throw error;
    }
  }

  async #build() {
    const box = (this.#box = await Containment.start());
    this.#root = `/proc/${readFileSync(join(box.dir, 'pid'), 'utf8').trim()}/root`;
    await box.sh(`
      ip address add ${ADDRESS}/32 dev lo
      ip link add switch address 02:00:00:00:00:01 up type bridge
      ip route add ${SUBNET} dev switch
      ${mountDisk(COORDINATOR)}`);
    this.url = `http://127.0.0.1:${await box.forward(PORT)}`;
    await this.startCoordinator();
    this.token = await box.sh(`cat ${diskOf(COORDINATOR)}/data/admin.token`);
  }

  async startCoordinator() {
    await this.#launch(COORDINATOR, [
      process.execPath,
      MUSTER,
      'serve',
      '--listen',
      `0.0.0.0:${PORT}`,
      ...this.#serveArgs,
    ]);
    await until('the coordinator to listen', () => this.request('GET', '/healthz'));
  }

  async addHost(name) {
    const address = `192.0.2.${this.agents.size + 2}`;
    this.agents.set(name, { address, dataDir: `${this.#root}${diskOf(name)}/data` });
    await this.#box.sh(`
      ${mountDisk(name)}
      ip netns add ${name}
      ip link add to-${name} up master switch type veth peer name eth0 netns ${name}
      printf '%s\\n' 'link set lo up' 'link set eth0 up' 'address add ${address}/24 dev eth0' | ip -n ${name} -batch -`);
    await this.startAgent(name);
    await this.reaches('hosts', name, { schedulable: true });
  }

  /** A host on the coordinator's own machine, whose agent joins by loopback. */
  async addHead(name, args = []) {
    this.agents.set(name, { dataDir: `${this.#root}${diskOf(name)}/data` });
    await this.#box.sh(mountDisk(name));
    await this.#launch(name, agentCommand(name, '127.0.0.1', args));
    await this.reaches('hosts', name, { schedulable: true });
  }

  startAgent(name, args = []) {
    return this.#launch(name, ['nsenter', `--net=/run/netns/${name}`, ...agentCommand(name, ADDRESS, args)]);
  }

  /** Restarts the agent with that address on `eth1`, a second network among the hosts. Any earlier one there goes. */
  async moveTo(name, address) {
    await this.crash(name);
    await this.#box.sh(`
      ip link show fabric >/dev/null 2>&1 || ip link add fabric up type bridge
      ip link show by-${name} >/dev/null 2>&1 || ip link add by-${name} up master fabric type veth peer name eth1 netns ${name}
      printf '%s\\n' 'link set eth1 up' 'address flush dev eth1' 'address add ${address}/24 dev eth1' | ip -n ${name} -batch -`);
    await this.startAgent(name, ['--address', address]);
    await this.reaches('hosts', name, { schedulable: true, address });
  }

  async #launch(name, words) {
    const command = [...words, '--allow-plain-http', '--data-dir', `${diskOf(name)}/data`].map((word) => `'${word}'`);
    const log = join(this.dir, `${name}.log`);
    this.#pids.set(name, await this.#box.sh(`${command.join(' ')} </dev/null >>'${log}' 2>&1 & echo $!`));
  }

  /** `name` is a host's, for its agent, or `COORDINATOR`. */
  async crash(name) {
    const pid = this.#pids.get(name);
    await this.#box.sh(`kill -KILL ${pid}; while [ -e /proc/${pid} ]; do sleep 0.01; done`);
  }

  async freeze(name) {
    await this.#box.sh(`kill -STOP ${this.#pids.get(name)}`);
  }

  async thaw(name) {
    await this.#box.sh(`kill -CONT ${this.#pids.get(name)}`);
  }

  /** The agent and every pod are frozen first, so that none lives to record another's death. */
  async killHost(name) {
    const signalAll = (signal) => `kill -${signal} $(ip netns pids ${name}) 2>/dev/null`;
    await this.#box.sh(`while [ -n "$(ip netns pids ${name})" ]; do
      for _ in 1 2; do ${signalAll('STOP')} || true; done; ${signalAll('KILL')} || true; sleep 0.01; done`);
  }

  /** Lets these hosts reach no other host but each other. Returns how to mend that. */
  async separate(hosts) {
    const heard = [ADDRESS, ...hosts.map((host) => this.#addressOf(host))].join(', ');
    const rule = `ip saddr ${SUBNET} ip saddr != { ${heard} } drop`;
    const onEach = (input) =>
      Promise.all(hosts.map((host) => this.#box.sh(`nsenter --net=/run/netns/${host} nft -f -`, { input })));
    await onEach(`table ip apart { chain input { type filter hook input priority 0; ${rule}; }; }\n`);
    return () => onEach('delete table ip apart\n');
  }

  /** Runs `muster-agent doctor` on the host. */
  doctor(name) {
    const words = [process.execPath, AGENT, 'doctor', '--simulate', '910b:8', '--data-dir', `${diskOf(name)}/data`];
    return this.#box.run(`nsenter --net=/run/netns/${name} ${words.join(' ')}`);
  }

  /** Cuts these hosts off from the coordinator, in one step. `rules` is one of `CUTS`, or like them. */
  async cut(hosts, rules) {
    const chain = (hook, match) =>
      `chain ${hook} { type filter hook ${hook} priority 0; ${rules[hook] ? `${match} ${rules[hook]};` : ''} };`;
    const tableOf = (host) =>
      `table ip cut-${host} { ${chain('input', `ip saddr ${this.#addressOf(host)}`)} ${chain('output', `ip daddr ${this.#addressOf(host)}`)} }`;
    await this.#box.sh('nft -f -', { input: `${hosts.map(tableOf).join('\n')}\n` });
  }

  #addressOf(host) {
    return this.agents.get(host).address;
  }

  async heal(hosts) {
    await this.#box.sh('nft -f -', { input: hosts.map((host) => `delete table ip cut-${host}\n`).join('') });
  }

  async fillDisk(name) {
    const { stderr } = await this.#box.run(`cat /dev/zero >${diskOf(name)}/filler`);
    if (!stderr.includes('No space left')) throw new Error(`the disk of ${name} did not fill: ${stderr}`);
  }

  async freeDisk(name) {
    await this.#box.sh(`rm ${diskOf(name)}/filler`);
  }

  isAlive(pid) {
    return isAlive(relative('/proc', `${this.#root}/proc/${pid}`));
  }

  async stop() {
    await this.#box?.stop();
    await super.stop();
  }
}

function agentCommand(name, coordinator, args) {
  const joining = [
    '--coordinator',
    `http://${coordinator}:${PORT}`,
    '--join-token-file',
    `${diskOf(COORDINATOR)}/data/join.token`,
  ];
  return [process.execPath, AGENT, 'run', '--name', name, '--simulate', '910b:8', ...joining, ...args];
}

function diskOf(name) {
  return `/var/lib/${name}`;
}

function mountDisk(name) {
  return `mkdir ${diskOf(name)}; mount -t tmpfs -o size=32m disk ${diskOf(name)}`;
}
