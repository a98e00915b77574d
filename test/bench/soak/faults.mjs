// What goes wrong during the soak, and the operator who puts it right.
import { FakeAgent, startFakeAgents } from '../../support/fake-agents.mjs';
import { join } from '../../support/sockets.mjs';
import { attempt, pick } from './churn.mjs';
import { FAKE } from './work.mjs';

const CHIPS = [0, 1, 2, 3, 4, 5, 6, 7];

/** Fake agents, each in one episode at a time. */
export class Fakes {
  #cluster;
  #idle;

  static async start(cluster, count) {
    const fakes = new Fakes();
    fakes.#cluster = cluster;
    fakes.#idle = new Set(await startFakeAgents(cluster, { count, labelsOf: () => FAKE }));
    return fakes;
  }

  /** Lends one to `episode`, which may return another to take its place. If it can, it is one with work. */
  async borrow(episode) {
    const ownerPrefix = pick(['lasting', 'job', 'delete', 'restart', 'noop', 'set', 'pool']);
    const hasWork = ({ pods }) => [...pods.values()].some(({ identity }) => identity.name.startsWith(ownerPrefix));
    const busy = [...this.#idle].filter(hasWork);
    const agent = pick(busy.length > 0 ? busy : [...this.#idle]);
    this.#idle.delete(agent);
    this.#idle.add((await episode(agent)) ?? agent);
  }

  endPodsOf(job, code) {
    for (const agent of this.#idle) {
      for (const [id, { identity, state }] of agent.pods) {
        if (identity.owner.name === job && state === 'running') agent.end(id, code);
      }
    }
  }

  async join(name) {
    const { credential } = await join(this.#cluster, name);
    const agent = new FakeAgent({
      url: this.#cluster.url,
      credential,
      name,
      address: '127.2.0.1',
      chips: 8,
      labels: FAKE,
    });
    await agent.connect();
    return agent;
  }
}

/** `link` is the first real agent's way to the coordinator. That one is never killed, as that would hide its leaks. */
export function startFaults(churn, cluster, fakes, link) {
  const onFake = (seconds, kind, episode) =>
    churn.every(seconds, kind, (name) => fakes.borrow((agent) => episode(agent, name)));

  onFake(1, 'chip', async (agent) => {
    const chip = pick(CHIPS);
    agent.setChip(chip, pick(['Critical', 'Critical', 'Alarm']));
    await churn.linger(20);
    agent.setChip(chip, 'OK');
    if (pick([true, false, false])) await attempt(cluster, 'POST', `hosts/${agent.name}/release`);
  });

  onFake(5, 'drill', async ({ name }) => {
    await cluster.api('POST', `hosts/${name}/faults`, { chip: pick(CHIPS), code: '80E01801' });
    await churn.linger(10);
    await cluster.api('DELETE', `hosts/${name}/faults`);
  });

  onFake(10, 'drain', async ({ name }) => {
    await cluster.api('POST', 'cordon', { hosts: [name], drain: true, ttlSeconds: 10 });
  });

  onFake(2, 'silence', async (agent) => {
    agent.disconnect();
    await churn.linger(25);
    const hasRebooted = pick([true, false]);
    if (hasRebooted) agent.pods.clear();
    await agent.connect();
  });

  onFake(5, 'replacement', async (agent, name) => {
    agent.disconnect();
    await churn.linger(20);
    await cluster.delete('hosts', agent.name);
    return fakes.join(name);
  });

  const [, ...killable] = cluster.agents.keys();
  churn.every(5, 'real-chip', async () => {
    const host = pick([...cluster.agents.keys()]);
    cluster.setChips(host, { [pick(CHIPS)]: pick(['Critical', 'missing', 'link-down', 'Alarm 80E01801']) });
    await churn.linger(4);
    cluster.setChips(host, {});
    await attempt(cluster, 'POST', `hosts/${host}/release`);
  });

  churn.every(30, 'kill', async () => {
    const host = pick(killable);
    await (pick([true, false]) ? cluster.killHost(host) : cluster.kill(cluster.agents.get(host).process));
    await churn.linger(15);
    cluster.startAgent(host);
  });

  churn.every(20, 'cut', async () => {
    link.cut();
    await churn.linger(pick([1, 1, 1, 15]));
    link.heal();
  });
}
