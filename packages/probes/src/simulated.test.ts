import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { chipFactsSchema, MusterError } from '@muster/model';
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { SIMULATED_FAULTS_FILE, simulatedProbe } from './simulated.ts';

let folder: string;
let faultFile: string;
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'muster-simulated-'));
  faultFile = join(folder, SIMULATED_FAULTS_FILE);
});
afterEach(() => rmSync(folder, { recursive: true }));

const read = (spec: string) => simulatedProbe(spec, faultFile).read(new AbortController().signal);

describe('the simulated probe', () => {
  it('gives a 950 the addresses that its rank table waits for', async () => {
    const [chip] = chipFactsSchema.array().parse(await read('950:1'));
    expect(chip?.networkLayers).toMatchObject([{ layer: 3, addresses: [{ address: chip?.deviceIp }] }]);
  });

  it('labels its chips as simulated, and makes up measurements', async () => {
    const chips = await simulatedProbe('910b:8').read(new AbortController().signal);
    expect(chips.map((chip) => chipFactsSchema.parse(chip).logicId)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
    expect(chips[5]).toMatchObject({ card: 5, model: '910b', reportedHealth: 'OK', simulated: true });
    expect(chips.every(({ utilizationPercent: load }) => load !== null && load > 0 && load <= 100)).toBe(true);
  });

  it.each([
    ['tpu', ['tpu', 'TPU-v4', 'v4', 'v5e', 'v5p', 'v6e', 'v5litepod']],
    ['nvidia', ['gpu', 'a100', 'H100', 'v100', 'l4', 'gb200']],
    ['ascend', ['910b', '310P3', 'a3', 'Ascend950PR']],
  ])('knows the models of %s', async (vendor, models) => {
    for (const model of models) expect(await read(`${model}:1`)).toMatchObject([{ vendor, model }]);
  });

  it.each(['', '910b', ':8', '910b:', '910b:0', '910b:257', '910b:1.5', 'a:b:1'])('refuses the spec "%s"', (spec) => {
    expect(() => simulatedProbe(spec)).toThrow(MusterError);
  });

  it('shows the faults in its file until the file is removed', async () => {
    writeFileSync(faultFile, '\uFEFF{"0": "Critical", "1": "missing", "2": "link-down"}');
    expect(await read('910b:4')).toMatchObject([
      { logicId: 0, reportedHealth: 'Critical', networkUp: true },
      { logicId: 2, reportedHealth: 'OK', networkUp: false },
      { logicId: 3, reportedHealth: 'OK', networkUp: true },
    ]);
    rmSync(faultFile);
    expect((await read('910b:4')).map((chip) => chip.reportedHealth)).toEqual(['OK', 'OK', 'OK', 'OK']);
  });

  it('shows codes, and reports an event once for each writing of the file', async () => {
    const probe = simulatedProbe('h100:2', faultFile);
    const onNews = vi.fn();
    onTestFinished(probe.subscribe!(vi.fn(), onNews));
    for (const count of [1, 2]) {
      writeFileSync(`${faultFile}.new`, '{"0": "Alarm 0x80e01801 A4025021", "1": "event xid79"}');
      renameSync(`${faultFile}.new`, faultFile);
      await probe.read(new AbortController().signal);
      expect(await probe.read(new AbortController().signal)).toMatchObject([
        { reportedHealth: 'Alarm', codes: [{ code: '80E01801' }, { code: 'A4025021' }] },
        { reportedHealth: 'OK', codes: [] },
      ]);
      expect(onNews.mock.lastCall?.[0].events).toMatchObject(Array(count).fill({ code: 'XID79', card: 1 }));
    }
  });

  it.each(['', '{"0":', '[]', 'null', '{"0": 1}', '{"x": "OK"}', '{"4": "OK"}', '{"0": "Alarm soon"}'])(
    'fails to read with the fault file "%s"',
    async (content) => {
      writeFileSync(faultFile, content);
      await expect(read('910b:4')).rejects.toThrow(`cannot read the simulated faults in ${faultFile}`);
    },
  );

  it('calls back for its own file only, until told to stop', async () => {
    const onChange = vi.fn();
    const stop = simulatedProbe('910b:1', faultFile).subscribe!(onChange, () => {});
    onTestFinished(stop);
    writeFileSync(join(folder, 'draft'), '{}');
    await setTimeout(100);
    expect(onChange).not.toHaveBeenCalled();

    renameSync(join(folder, 'draft'), faultFile);
    await vi.waitFor(() => expect(onChange).toHaveBeenCalled(), 10_000);

    stop();
    onChange.mockClear();
    rmSync(faultFile);
    await setTimeout(100);
    expect(onChange).not.toHaveBeenCalled();
  });

  it('leaves it to polling when the folder cannot be watched', () => {
    const probe = simulatedProbe('910b:1', join(folder, 'absent', SIMULATED_FAULTS_FILE));
    expect(() => probe.subscribe!(vi.fn(), vi.fn())()).not.toThrow();
  });
});
