// The test rig, with what an agent and an operator do about health.
import { releaseHost } from '@muster/api';
import { manifest, Rig } from './rig.mjs';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

export async function startRig(hosts, policy) {
  const rig = await Rig.start(hosts);
  const events = [];
  const commit = rig.store.commit.bind(rig.store);
  rig.store.commit = (revision, changes, added, at) => {
    commit(revision, changes, added, at);
    events.push(...added);
  };
  Object.assign(rig, {
    events: (type) => events.filter((event) => event.type === type).map(({ name, message }) => `${name}: ${message}`),
    chip: (host, id = 0) => rig.host(host).chips.find((chip) => chip.id === id),
    setPolicy: (spec) => rig.apply(manifest('HealthPolicy', 'default', spec)),
    raise: (host, card, ...codes) =>
      rig.setChip(host, card, {
        reportedHealth: 'Alarm',
        codes: codes.map((code) => (typeof code === 'string' ? { code, severity: null } : code)),
      }),
    clear: (host, card) => rig.setChip(host, card, { reportedHealth: 'OK', codes: [] }),
    release: (host, chip) => rig.request(releaseHost(host, chip)),
    async oneOff(host, card, code, id = code) {
      rig.agents[host].reportChips({ events: [{ id, code, severity: null, vendor: 'ascend', card, chip: 0 }] });
      await rig.pass();
    },
  });
  if (policy) await rig.setPolicy(policy);
  return rig;
}
