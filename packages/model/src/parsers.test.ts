import { execFileSync } from 'node:child_process';
import { isIPv4 } from 'node:net';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  anyText,
  anyWord,
  damaged,
  forAll,
  forSome,
  scratchFolder,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import {
  isLoopback,
  limits,
  MusterError,
  parseBytes,
  parseCoordinatorUrl,
  parseDurationMs,
  parseMilliCpu,
  pinToken,
  requireJsonWithinLimits,
  shellQuote,
  splitToken,
  tpuShapeOf,
} from './index.ts';

const eighths = fc.nat(8_000_000).map((count) => count / 8);
const inAnyCase = (units: Record<string, number>) =>
  fc
    .constantFrom(...Object.entries(units))
    .chain(([unit, factor]) => fc.tuple(fc.mixedCase(fc.constant(unit)), fc.constant(factor)));

it.each([
  [
    parseBytes,
    { '': 1, B: 1, k: 1e3, MB: 1e6, G: 1e9, T: 1e12, Ki: 1024, Mi: 1024 ** 2, GiB: 1024 ** 3, Ti: 1024 ** 4 },
  ],
  [parseMilliCpu, { '': 1000, m: 1 }],
  [parseDurationMs, { ms: 1, '': 1000, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }],
])('reads a quantity in each of its units, and nothing else: %o', (read, units) => {
  forAll(eighths, fc.constantFrom('', ' '), inAnyCase(units), (amount, blank, [unit, factor]) => {
    const exact = Math.round(amount * factor);
    expect(read(`${amount}${blank}${unit}`)).toBe(exact < 2 ** 53 ? exact : NaN);
  });
  forAll(damaged(fc.tuple(eighths, inAnyCase(units)).map(([amount, [unit]]) => amount + unit)), (text) =>
    expect(read(text)).toSatisfy((value) => Number.isNaN(value) || (Number.isInteger(value) && value >= 0)),
  );
  expectNoHang('12.5 m', read);
});

it('takes plain HTTP only for an address on this machine', () => {
  const urls = fc.constantFrom('http://127.0.0.1:7420', 'http://localhost/', 'http://[::1]:80', 'https://a.test');
  forAll(damaged(urls), (text) => {
    const url = valueOrRefusal(MusterError, () => parseCoordinatorUrl(text, { allowPlainHttp: false }));
    const isSafe = ({ protocol, hostname }: URL) =>
      protocol === 'https:' ||
      ['localhost', '[::1]'].includes(hostname) ||
      (isIPv4(hostname) && hostname.startsWith('127.'));
    expect(url === undefined || isSafe(url)).toBe(true);
  });
  forAll(fc.ipV4(), (address) => expect(isLoopback(address)).toBe(address.startsWith('127.')));
});

it("parts a token into its secret and its CA's fingerprint", () => {
  const fingerprint = fc.option(fc.stringMatching(/^[0-9a-f]{64}$/), { nil: undefined });
  forAll(anyText, fingerprint, (secret, caFingerprint) =>
    expect(splitToken(pinToken(secret, caFingerprint))).toEqual({ secret, caFingerprint }),
  );
  expectNoHang(pinToken('secret', 'a'.repeat(64)), splitToken);
});

it('gives a TPU type whole workers, or no shape', () => {
  const family = fc.constantFrom('v4', 'v5p', 'v5litepod', 'v6e', 'tpu7x');
  const type = fc.tuple(family, fc.nat(15)).map(([name, power]) => `${name}-${2 ** power}`);
  forAll(fc.oneof(type, damaged(type)), (text) => {
    const { chips = 0, workers = 0, chipsPerWorker = 0 } = tpuShapeOf(text) ?? {};
    expect([Number.isSafeInteger(workers), workers * chipsPerWorker]).toEqual([true, chips]);
  });
});

it('quotes any words so that a real shell gives them back', () => {
  const cwd = scratchFolder();
  forSome(0.2, fc.array(anyWord, { minLength: 1, maxLength: 30, size: 'max' }), (words) => {
    const printed = execFileSync('/bin/sh', ['-c', `printf '%s\\0' ${words.map(shellQuote).join(' ')}`], {
      cwd,
      encoding: 'utf8',
    });
    expect(printed.split('\0').slice(0, -1)).toEqual(words.map((word) => Buffer.from(word).toString()));
  });
});

it('measures JSON by its structure, whatever its strings hold', () => {
  const depthOf = (value: unknown): number =>
    typeof value === 'object' && value !== null ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;
  forAll(fc.jsonValue(), anyText, (inner, text) => {
    const value = { [text]: [text, inner] };
    const nestedTo = (depth: number) => () =>
      requireJsonWithinLimits('['.repeat(depth - depthOf(value)) + JSON.stringify(value));
    expect(nestedTo(limits.jsonDepth)).not.toThrow();
    expect(nestedTo(limits.jsonDepth + 1)).toThrow('nested more than');
  });
  expectNoHang(String.raw`{"a\\\"": [1, {"b": "c"}]}`, requireJsonWithinLimits, MusterError);
});

it('takes JSON with as many values and fields as the limits, and no more', () => {
  const list = (length: number) => () => requireJsonWithinLimits(JSON.stringify(Array(length).fill(0)));
  const mapping = (length: number) => () =>
    requireJsonWithinLimits(JSON.stringify(Object.fromEntries(Array(length).fill({ a: 1 }).entries())));
  expect(list(limits.jsonValues)).not.toThrow();
  expect(list(limits.jsonValues + 1)).toThrow('more than 400000 values');
  expect(mapping(limits.jsonFields)).not.toThrow();
  expect(mapping(limits.jsonFields + 1)).toThrow('more than 20000 fields');
});
