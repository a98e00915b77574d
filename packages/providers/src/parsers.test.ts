import { InfraError, MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  anyText,
  damaged,
  damagedData,
  forAll,
  expectNoHang,
  valueOrRefusal,
} from '../../../test/support/properties.mjs';
import { computeRefusal, httpError } from './gcp/errors.ts';
import { aggregatedPageSchema, computeOperationSchema, tpuPageSchema } from './gcp/wire.ts';
import { formatDestination, parseDestination } from './ssh/destination.ts';
import { StartupLog } from './startup-log.ts';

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
