import { Readable } from 'node:stream';
import { amountOf, MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { ZodError } from 'zod';
import {
  anyText,
  damaged,
  damagedData,
  forAll,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import { physicalIdsIn } from './chips.ts';
import { deviceInfoOf } from './foreign/device-info.ts';
import { marksOf, policyOf, problemWith } from './foreign/labels.ts';
import { linesOf } from './lines.ts';
import { validLabels } from './objects.ts';
import { podsListedIn } from './resources/claim-record.ts';
import { pooledFactsOf } from './resources/ownership.ts';

it('reads a quantity in every form that Kubernetes writes', () => {
  const decimal = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'].map((suffix, at) => [suffix, 1000 ** (at - 3)]);
  const binary = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'].map((suffix, at) => [suffix, 1024 ** (at + 1)]);
  const units = fc.constantFrom(...decimal, ...binary, ['e3', 1000], ['E6', 1e6], ['e-3', 0.001]);
  forAll(fc.integer({ min: 1, max: 1e6 }), units, (eighths, [suffix, factor]) =>
    expect(amountOf(`${eighths / 8}${suffix}`) / factor).toBeCloseTo(eighths / 8, 6),
  );
  expectNoHang('1.5Gi', amountOf);
});

it('gives the same lines wherever a watch is cut', async () => {
  await forAll(anyText, fc.array(fc.nat(20)), fc.boolean(), async (text, lengths, isComplete) => {
    const bytes = Buffer.from(text);
    let at = 0;
    const chunks = [...lengths, Infinity].map((length) => bytes.subarray(at, (at += length)));
    const lines: string[] = [];
    for await (const some of linesOf(Readable.from(chunks), isComplete)) lines.push(...some.map(String));
    expect(lines).toEqual(text.match(isComplete ? /[^\n]*\n|[^\n]+/g : /[^\n]*\n/g) ?? []);
  });
});

it("reads back the chips that the device plugin's annotation lists", () => {
  const prefix = fc.constantFrom('Ascend910', 'Ascend310P', 'npu', 'Ascend910-2c-100');
  forAll(prefix, fc.array(fc.nat(255)), fc.constantFrom(',', ' , '), (name, ids, comma) =>
    expect(physicalIdsIn(ids.map((id) => `${name}-${id}`).join(comma))).toEqual(ids),
  );
  expectNoHang('Ascend910-0,Ascend910-2c-100-3_1 ', physicalIdsIn);
});

it("takes or refuses the device plugin's damaged ConfigMap", () => {
  const faults = [{ npu_name: 'Ascend910-1', fault_code: '80E01801,8C084E00', fault_handling: 'SeparateNPU' }];
  const infoWith = (faultList: unknown) => ({
    DeviceInfo: {
      DeviceList: {
        'huawei.com/Ascend910': 'Ascend910-0',
        'huawei.com/Ascend910-Unhealthy': 'Ascend910-1',
        'huawei.com/Ascend910-Fault': JSON.stringify(faultList),
      },
    },
  });
  const read = (DeviceInfoCfg: string) => deviceInfoOf({ data: { DeviceInfoCfg } });
  const sound = JSON.stringify(infoWith(faults));
  expect(read(sound).faults.get(1)).toHaveLength(2);
  const data = fc.oneof(damagedData(infoWith(faults)), damagedData(faults).map(infoWith));
  forAll(
    fc.oneof(
      damaged(sound),
      data.map((each) => JSON.stringify(each)),
    ),
    (text) => valueOrRefusal(ZodError, () => read(text)),
  );
  expectNoHang(sound, read, ZodError);
});

it("finds a problem with a job's labels, or a policy", () => {
  const labels = fc.record({
    'fault-scheduling': fc.oneof(fc.constantFrom('grace', 'force'), anyText),
    'fault-retry-times': damaged('3'),
  });
  forAll(labels, (each) => {
    const marks = marksOf({ metadata: { labels: each } }, []);
    expect(problemWith(marks) ?? String(policyOf(marks, 30).recovery.retries)).toMatch(/must be|disagree|^\d{1,16}$/);
  });
});

it('reads back the annotations of claims and pools, and survives damaged ones', () => {
  const listed = (text: string) => podsListedIn({ metadata: { annotations: { pods: text } } }, 'pods');
  forAll(fc.uniqueArray(anyText), (pods) => expect(listed(JSON.stringify({ pods }))).toEqual(pods));
  forAll(damaged('{"pods":["warm-a","warm-b"]}'), (text) => valueOrRefusal(MusterError, () => listed(text)));
  forAll(damaged('{"revision":"1f","namedPorts":{"metrics":20001}}'), (text) =>
    expect(pooledFactsOf({ metadata: { annotations: { 'muster.dev/pooled': text } } }).revision).toBeTypeOf('string'),
  );
});

it('passes on only labels that Kubernetes takes', () => {
  const isWord = (text: string) => text.length <= 63 && /^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$/.test(text);
  const isDomain = (text: string) =>
    text.length <= 253 && text.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));
  const names = fc.oneof(damaged('muster.dev/rack'), fc.stringMatching(/^[a.-]{1,6}\/a$/));
  forAll(names, fc.oneof(fc.constant('r-1'), damaged('r-1')), (name, value) => {
    const [word = '', domain = 'none', ...more] = name.split('/').reverse();
    const isValid = more.length === 0 && isDomain(domain) && isWord(word) && (value === '' || isWord(value));
    expect(Object.keys(validLabels({ [name]: value }))).toEqual(isValid ? [name] : []);
  });
});
