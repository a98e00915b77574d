import { execFileSync, spawnSync } from 'node:child_process';
import { MusterError } from '@muster/model';
import { expect, it } from 'vitest';
import { anyText, damaged, forAll, forSome, valueOrRefusal } from '../../../../test/support/properties.mjs';
import { Machine } from './machine.ts';
import { commandLine } from './remote-shell.ts';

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

const inspectWith = (facts: string) => inspect(INSPECTED + facts.replace(/^/gm, 'muster-fact '));

it.each([
  ['libc=glibc 2.17', 'it has glibc 2.17, and the agent needs glibc 2.28 or later'],
  ['libc=glibc 2.5', 'it has glibc 2.5,'],
  ['libc=ldd (Ubuntu GLIBC 2.27-3ubuntu1.6) 2.27', 'it has glibc 2.27,'],
  ['libc=musl libc (x86_64)\nsystemd=', 'its C library is musl'],
  ['bits=32', 'its programs are 32-bit'],
  ['machine=riscv64', 'there is no agent for riscv64'],
])('refuses a machine with %j', (facts, cause) => expect(inspectWith(facts)).rejects.toThrow(cause));

it.each(['glibc 2.28', 'glibc 2.100', 'ldd (GNU libc) 2.34', 'sh: ldd: not found'])(
  'takes one with %s',
  async (libc) => {
    expect((await inspectWith(`libc=${libc}`)).architecture).toBe('arm64');
  },
);

it.each([
  ['read answer', '.bashrc, reads standard input'],
  ['cat >/dev/null', '.bashrc, reads standard input'],
  ['exec sh', '.bashrc exits or execs another shell'],
  ['echo welcome', 'there is no agent for'],
])('with "%s" in a startup file, says %j', async (startup, cause) => {
  const run = async (line: string, { input = [] }: { input?: Iterable<string | Uint8Array> } = {}) => {
    // An unknown machine ends the inspection before sudo.
    const script = `${startup}; ${line}; echo muster-fact machine=vax`;
    const { stdout, stderr } = spawnSync('sh', ['-c', script], { input: [...input].join(''), encoding: 'utf8' });
    return { code: 0, stdout, stderr };
  };
  await expect(Machine.inspect({ run }, undefined)).rejects.toThrow(cause);
});

it('sends any word in a form that every shell reads alike', () => {
  forSome(0.3, anyText, (text) => {
    const word = Buffer.from(text.replaceAll('\0', '')).toString();
    const line = commandLine(['printf', '%s', word]);
    expect(line).not.toMatch(/[^ -~]|!|\\[^0]/);
    expect(execFileSync('sh', ['-c', line], { encoding: 'utf8' })).toBe(word);
  });
});
