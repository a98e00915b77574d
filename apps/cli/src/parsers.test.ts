import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MusterError } from '@muster/model';
import { InvalidArgumentError } from 'commander';
import { plain } from '@muster/service';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { parse as parseYaml } from 'yaml';
import {
  anyText,
  anyWord,
  asSaved,
  damaged,
  forAll,
  scratchFolder,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import {
  parseDuration,
  parseKind,
  parseListenAddress,
  parseNamespaces,
  parsePortRange,
  parseSelector,
  parseVariable,
} from './arguments.ts';
import { loadContexts, saveContexts } from './contexts.ts';
import { readHostList } from './host-lists/host-list.ts';
import { markFor, printerFor } from './logs/printer.ts';
import { printData } from './output.ts';
import { readProviderSettings } from './provider-settings.ts';
import { manifestOf } from './run/manifest.ts';

const name = fc.stringMatching(/^[a-m][a-z0-9]{0,8}$/);
const labels = fc.dictionary(name, fc.stringMatching(/^[\w.=-]{0,8}\w$/), { minKeys: 1, noNullPrototype: true });
const pairsOf = (record: object, between: string) => Object.entries(record).map((pair) => pair.join(between));
const port = fc.integer({ min: 1, max: 65_535 });
const STEERS_TERMINAL = /(?!\n)[\p{Cc}\p{Bidi_Control}]/u;

it.each([
  [parseDuration, '1.5s'],
  [parseKind, 'jobs'],
  [parseListenAddress, '[::1]:7420'],
  [parseNamespaces, 'team-a, team-b'],
  [parsePortRange, '20000-31999'],
  [parseSelector, 'rack = 3,row==b'],
  [parseVariable, 'A=b'],
])('takes or refuses any value of a flag: %o', (read, sound) => {
  expect(read(sound)).toBeDefined();
  forAll(damaged(sound), (text) => valueOrRefusal(InvalidArgumentError, () => read(text)));
  expectNoHang(sound, read, InvalidArgumentError);
});

it('reads back addresses, selectors and variables', () => {
  forAll(fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), port, (host, number) =>
    expect(parseListenAddress(`${host.includes(':') ? `[${host}]` : host}:${number}`)).toEqual({ host, port: number }),
  );
  forAll(labels, fc.constantFrom('==', ' == ', '= '), (selector, equals) =>
    expect(parseSelector(pairsOf(selector, equals).join(', '))).toEqual(selector),
  );
  forAll(name, anyText, (key, value) => expect(parseVariable(`${key}=${value}`)).toEqual({ [key]: value }));
});

it('makes a job of any command and mount, or refuses it', () => {
  const jobOf = (command: string[], mount: string) => manifestOf(command, 'default', { image: 'a', mount: [mount] });
  expect(jobOf(['run'], '/a:/b:ro').spec.template.mounts).toEqual([
    { hostPath: '/a', mountPath: '/b', readOnly: true },
  ]);
  forAll(damaged('/data:/mnt:ro'), (mount) => valueOrRefusal(MusterError, () => jobOf(['run'], mount)));
  forAll(anyWord.filter(Boolean), (program) => expect(jobOf([program], '/a').spec.template.command).toEqual([program]));
  expectNoHang('bin/train.py', (program) => jobOf([program], '/a'), MusterError);
});

it('reads a list of hosts as any editor saves it', async () => {
  const file = join(scratchFolder(), 'hosts');
  const line = fc.record({ host: name, first: fc.nat(120), more: fc.nat(5), user: name, port, labels });
  await forAll(fc.uniqueArray(line, { minLength: 1, selector: ({ user }) => user }), asSaved, async (lines, save) => {
    const padded = (number: number) => String(number).padStart(3, '0');
    const written = lines.map(
      (each) =>
        `${each.user}@${each.host}[${padded(each.first)}-${padded(each.first + each.more)}]:${each.port}\t${pairsOf(each.labels, '=').join(' ')} # a=b`,
    );
    writeFileSync(file, save(['# hosts', '', ...written].join('\n')));
    expect(await readHostList([], file)).toEqual(
      lines.flatMap((each) =>
        Array.from({ length: each.more + 1 }, (_, at) => ({
          destination: { host: each.host + padded(each.first + at), user: each.user, port: each.port },
          labels: each.labels,
        })),
      ),
    );
  });
});

it('takes or refuses a damaged list of hosts', async () => {
  const file = join(scratchFolder(), 'hosts');
  const sound = 'root@npu[01-03,07]-r[1-2]:22 rack=r1 # note\n[::1]:2222 name=six\n';
  await forAll(damaged(sound), async (text) => {
    writeFileSync(file, text);
    expect((await valueOrRefusal(MusterError, () => readHostList([], file)))?.length).not.toBe(0);
  });
  expectNoHang(sound, (line) => void readHostList([line], undefined).catch(() => {}));
});

it('takes or refuses damaged provider settings and contexts', async () => {
  const folder = scratchFolder();
  vi.stubEnv('XDG_CONFIG_HOME', folder);
  const saved = { current: 'a', contexts: [{ name: 'a', url: 'https://a.test', token: 'secret' }] };
  saveContexts(saved);
  forAll(asSaved, damaged(JSON.stringify(saved)), (save, text) => {
    writeFileSync(join(folder, 'muster/contexts.json'), save(JSON.stringify(saved, null, 2)));
    expect(loadContexts()).toEqual(saved);
    writeFileSync(join(folder, 'muster/contexts.json'), text);
    valueOrRefusal(MusterError, loadContexts);
  });
  await forAll(damaged('gcp:\n  project: my-project\n  credentialsFile: key.json\n'), async (text) => {
    writeFileSync(join(folder, 'providers.yaml'), text);
    await valueOrRefusal(MusterError, () => readProviderSettings(join(folder, 'providers.yaml')));
  });
});

it("marks a rank's lines the same wherever its log is cut", async () => {
  await forAll(fc.array(anyText), async (pieces) => {
    const printed: Buffer[] = [];
    const printer = printerFor(markFor({ spec: { template: {} } }, 3, 2), async (bytes) => void printed.push(bytes));
    for (const piece of pieces) await printer.print(Buffer.from(piece));
    await printer.finish();
    expect(String(Buffer.concat(printed))).toBe(pieces.join('').replaceAll(/([^\n]+)\n?|\n/g, '[rank 3] $1\n'));
  });
});

it('prints any text so that it cannot steer a terminal, and as data so that it reads back', async () => {
  forAll(anyText, (text) => expect(plain(text)).not.toMatch(STEERS_TERMINAL));
  expectNoHang('\u001B]0;title\u0007\u001B[1;31mred', plain);
  let printed = '';
  const write = vi.spyOn(process.stdout, 'write').mockImplementation((text, done) => ((printed = text), done(), true));
  await forAll(anyText, anyText, fc.constantFrom('json', 'yaml'), async (key, text, format) => {
    const value = { message: text, labels: { [`a${key}`]: 'b' } };
    await printData(value, format);
    expect(printed.replaceAll('\t', ' ')).not.toMatch(STEERS_TERMINAL);
    expect((format === 'json' ? JSON.parse : parseYaml)(printed)).toEqual(value);
  }).finally(() => write.mockRestore());
});
