import { MusterError } from '@muster/model';
import { expect, it } from 'vitest';
import { anyText, damaged, forAll, valueOrRefusal } from '../../../../test/support/properties.mjs';
import { Machine } from './machine.ts';

const FACTS = {
  system: 'Linux',
  machine: 'aarch64',
  hostname: 'npu1',
  uid: '0',
  systemd: 'yes',
  bootId: '5e8f',
  agentSum: '',
  installed: '',
  agentName: '',
};
const INSPECTED = Object.entries(FACTS)
  .map(([name, value]) => `muster-fact ${name}=${value}\n`)
  .join('');

/** A machine whose commands print these in turn. */
function inspect(...outputs: string[]) {
  return Machine.inspect({ run: async () => ({ code: 0, stdout: outputs.shift() ?? '', stderr: '' }) }, undefined);
}

it("finds a machine's facts among whatever its login scripts print, and takes or refuses damaged ones", async () => {
  await forAll(anyText, damaged(INSPECTED), async (noise, text) => {
    expect((await inspect(noise + INSPECTED + noise)).facts).toEqual({ ...FACTS, systemd: true, installed: false });
    await valueOrRefusal(MusterError, () => inspect(text));
  });
});

it("finds the agent's last complaint in its journal, and survives a damaged one", async () => {
  const lineOf = (reason: string) => `${JSON.stringify({ level: 40, reason, msg: 'not connected' })}\n`;
  const complaintIn = async (journal: string) => (await inspect(INSPECTED, journal)).lastError();
  await forAll(anyText, damaged(lineOf('the "coordinator" refused\nthis host')), async (reason, text) => {
    expect(await complaintIn(lineOf('earlier') + lineOf(reason))).toBe(reason);
    expect(typeof (await complaintIn(text))).toBeOneOf(['string', 'undefined']);
  });
});
