import { execFileSync, spawnSync } from 'node:child_process';
import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { InfraError, MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  anyText,
  asSaved,
  damaged,
  damagedData,
  forAll,
  forSome,
  scratchFolder,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import { computeRefusal, httpError } from './gcp/errors.ts';
import { aggregatedPageSchema, computeOperationSchema, tpuPageSchema } from './gcp/wire.ts';
import { formatDestination, parseDestination } from './ssh/destination.ts';
import { KnownHosts } from './ssh/known-hosts.ts';
import { SshConfig } from './ssh/ssh-config.ts';
import { StartupLog } from './startup-log.ts';

const HAS_OPENSSH = spawnSync('ssh', ['-V']).status === 0;
const optional = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 3 });
const port = fc.integer({ min: 1, max: 65_535 });
const word = fc.stringMatching(/^[a-z][-a-z0-9]{0,8}$/);

it('reads back any destination, and takes none that a shell would act on', () => {
  const destination = fc.record({
    host: fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()),
    user: optional(word),
    port: optional(port),
  });
  forAll(destination, (each) => expect(parseDestination(formatDestination(each))).toEqual(each));
  forAll(damaged(destination.map(formatDestination)), (text) => {
    const { host = 'a', user = 'a' } = valueOrRefusal(MusterError, () => parseDestination(text)) ?? {};
    expect(`${user} ${host}`).toMatch(/^\w[-\w.@]* [\w:][-\w.:%]*$/);
  });
  expectNoHang('ssh://root@[fe80::1]:22', parseDestination, MusterError);
});

function sshHome() {
  const home = scratchFolder();
  const file = join(home, 'config');
  const resolve = (text: string, host = 'npu1') => (
    writeFileSync(file, text),
    new SshConfig({ home, file }).resolve({ host })
  );
  return { home, file, resolve };
}

it.skipIf(!HAS_OPENSSH)('reads an SSH config as OpenSSH does, however it was saved', () => {
  const { file, resolve } = sshHome();
  const setting = fc.oneof(fc.tuple(fc.constant('Port'), port), fc.tuple(fc.constantFrom('User', 'HostName'), word));
  const line = fc
    .tuple(
      setting,
      fc.constantFrom(' ', '=', ' = ', '\t'),
      fc.constantFrom('', '"'),
      fc.constantFrom('', ' # note'),
      fc.boolean(),
    )
    .map(
      ([[key, value], between, quote, comment, isLower]) =>
        `  ${isLower ? key.toLowerCase() : key}${between}${quote}${value}${quote}${comment}`,
    );
  const patterns = fc.shuffledSubarray(['npu1', 'npu?', 'n*', '!npu1', 'gpu*', '*', 'npu.'], {
    minLength: 1,
    maxLength: 3,
  });
  const section = fc
    .tuple(patterns, fc.array(line, { maxLength: 3 }))
    .map(([hosts, lines]) => [`Host ${hosts.join(' ')}`, ...lines].join('\n'));
  forSome(0.3, fc.array(section, { maxLength: 4 }), asSaved, (sections, save) => {
    const text = [...sections, 'Host *\n  User root\n'].join('\n');
    const { host, port: number, user } = resolve(save(text));
    writeFileSync(file, text);
    // It prints the settings, and connects to nothing.
    const settings = execFileSync('ssh', ['-G', '-T', '-F', file, 'npu1'], { encoding: 'utf8' }).split('\n');
    expect(settings).toEqual(expect.arrayContaining([`hostname ${host}`, `port ${number}`, `user ${user}`]));
  });
});

it('takes or refuses a damaged SSH config', () => {
  const { resolve } = sshHome();
  const sound =
    'Include none/*.conf\nHost npu* !npu9\n  HostName %h.test\n  Port 2222\n  IdentityFile "~/my key"\n  ProxyJump a@gate:22\n  ConnectTimeout 5\nMatch host gate\n  ProxyCommand nc %h %p\n';
  expect(resolve(sound)).toMatchObject({ host: 'npu1.test', jump: { proxyCommand: 'nc gate 22' } });
  forAll(damaged(sound), (text) => valueOrRefusal(MusterError, () => resolve(text)));
});

it('trusts only the key that a known_hosts file lists, however it was saved or damaged', () => {
  const { home, resolve } = sshHome();
  const file = join(home, 'known_hosts');
  const target = resolve(`UserKnownHostsFile ${file}\nStrictHostKeyChecking yes`);
  const known = new KnownHosts(join(home, 'pins'));
  const [key, otherKey] = [Buffer.from('the key of npu1'), Buffer.from('another key')];
  const hashed = `|1|c2FsdA==|${createHmac('sha1', 'salt').update('npu1').digest('base64')}`;
  const listing = (names: string) =>
    `${names} ssh-ed25519 ${key.toString('base64')} a comment\n#npu1 ssh-rsa ${otherKey.toString('hex')}\n`;
  const sound = fc.constantFrom('npu1', 'NPU1,10.0.0.1', 'npu?', '*,!gpu*', hashed).map(listing);
  forAll(sound, asSaved, damaged(sound), (text, save, damagedText) => {
    writeFileSync(file, save(text));
    expect(() => known.check(target, key)).not.toThrow();
    writeFileSync(file, damagedText);
    expect(() => known.check(target, otherKey)).toThrow(MusterError);
  });
  expectNoHang(listing(hashed) + listing('npu*,!gpu?'), (text) => (writeFileSync(file, text), known.typesOf(target)));
});

it("finds the startup script's last word wherever the console's output is cut", () => {
  forAll(
    anyText,
    fc.constantFrom('Bootstrap complete', 'ERROR: no disk'),
    fc.array(fc.nat(40)),
    (noise, outcome, lengths) => {
      const log = new StartupLog();
      let rest = `${noise}[muster-init] ${outcome}\r\n${noise}`;
      const results = [...lengths, Infinity].map((length, at) => {
        const contents = rest.slice(0, length);
        rest = rest.slice(contents.length);
        return log.add({ contents, start: log.next, next: String(at + 1) });
      });
      expect(results.at(-1)).toEqual({ ok: outcome === 'Bootstrap complete', line: `[muster-init] ${outcome}` });
    },
  );
});

it('makes an error that names the status of any refusal from Google', () => {
  const body = {
    error: { message: 'Location a is not found or access is unauthorized', errors: [{ reason: 'forbidden' }] },
  };
  const bodies = fc.oneof(
    damaged(JSON.stringify(body)),
    damagedData(body).map((each) => JSON.stringify(each)),
  );
  forAll(fc.integer({ min: 400, max: 599 }), bodies, (status, text) => {
    expect(httpError('POST', status, text)).toBeInstanceOf(InfraError);
    expect(httpError('POST', status, text).message).toContain(`HTTP ${status}`);
  });
  expectNoHang(JSON.stringify(body), (text) => httpError('POST', 403, text));
});

it("takes or refuses Google's damaged answers", () => {
  const node = {
    name: 'projects/p/locations/z/nodes/n',
    state: 'READY',
    createTime: '2030-01-02T03:04:05.678901Z',
    labels: { a: 'b' },
    networkEndpoints: [{ ipAddress: '10.0.0.1' }],
  };
  const tpus = {
    nodes: [node],
    queuedResources: [{ name: 'q', state: { state: 'ACTIVE' }, tpu: { nodeSpec: [{ node }] } }],
  };
  const vm = { name: 'vm', zone: 'zones/z', creationTimestamp: '2030-01-02T03:04:05.678-08:00' };
  const instances = { items: { 'zones/z': { instances: [vm] } } };
  const operation = { name: 'o', error: { errors: [{ code: 'QUOTA_EXCEEDED', message: 'in region r' }] } };
  forAll(damagedData(tpus), damagedData(instances), damagedData(operation), (tpuPage, instancePage, answer) => {
    const times = [
      ...(tpuPageSchema.safeParse(tpuPage).data?.nodes.map(({ createTime }) => createTime) ?? []),
      ...Object.values(aggregatedPageSchema.safeParse(instancePage).data?.items ?? {}).flatMap((scope) =>
        scope.instances.map(({ creationTimestamp }) => creationTimestamp),
      ),
    ];
    expect(times.filter((time) => !Number.isFinite(time))).toEqual([]);
    const { data } = computeOperationSchema.safeParse(answer);
    expect(Boolean(data && computeRefusal(data))).toBe(Boolean(data?.error?.errors.length));
  });
});
