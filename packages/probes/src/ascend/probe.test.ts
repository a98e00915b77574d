import { existsSync, readFileSync } from 'node:fs';
import { chipFactsSchema } from '@muster/model';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { detectVendor } from '../detect.ts';
import { ascendTable, Followed, TestMachine } from '../test-machine.ts';
import { AscendProbe } from './probe.ts';

const toolIsInstalled = ['/usr/local/bin/npu-smi', '/usr/local/sbin/npu-smi'].some((path) => existsSync(path));
const TABLE_OR_MAPPING = 'if [ "$2" = -m ]; then cat mapping; else cat table; fi';

let machine: TestMachine;
beforeEach(() => {
  machine = new TestMachine();
  setChips({ 4: 'OK', 7: 'OK' });
});

const ascendProbe = () => new Followed(new AscendProbe(machine));
const linesOf = (name: string) => machine.lines(name);
const mainCalls = () => linesOf('npu-smi.calls').filter((call) => !call.includes('-t'));
const standIn = (script: string) => machine.tool('npu-smi', script);
const read = (probe = ascendProbe()) => probe.read();
const logicIds = async (probe?: Followed) => (await read(probe)).map(({ logicId }) => logicId);

/** The mapping gives each card the logic id `card + 10`. */
function setChips(healthByCard: Record<number, string>) {
  machine.write('table', ascendTable(healthByCard));
  const mapped = Object.keys(healthByCard).map((card) => `${card}  0  ${Number(card) + 10}  910B3`);
  machine.write('mapping', ['NPU ID  Chip ID  Chip Logic ID  Chip Name', ...mapped].join('\n'));
}

/** A zombie has ended; only its parent has yet to notice. */
function isRunning(pid: string) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

describe('the Ascend probe', () => {
  it('gives readings that the coordinator accepts', async () => {
    standIn(TABLE_OR_MAPPING);
    const facts = {
      vendor: 'ascend',
      chip: 0,
      physicalId: null,
      model: '910B3',
      networkUp: null,
      simulated: false,
      codes: [],
    };
    expect((await read()).map((reading) => chipFactsSchema.parse(reading))).toEqual([
      { ...facts, card: 4, logicId: 14, reportedHealth: 'OK' },
      { ...facts, card: 7, logicId: 17, reportedHealth: 'OK' },
    ]);
  });

  it('asks for the mapping only at first and when the set of chips changes', async () => {
    standIn(TABLE_OR_MAPPING);
    const probe = ascendProbe();
    await read(probe);
    setChips({ 4: 'Critical', 7: 'OK' });
    expect(await logicIds(probe)).toEqual([14, 17]);
    setChips({ 7: 'OK' });
    expect(await logicIds(probe)).toEqual([17]);
    expect(mainCalls()).toEqual(['info', 'info -m', 'info', 'info', 'info -m']);
  });

  it.each([
    ['prints the table for any arguments', 'cat table'],
    ['refuses to map', '[ "$2" = -m ] && exit 2; cat table'],
  ])('numbers chips by position when the tool %s', async (_what, script) => {
    standIn(script);
    const probe = ascendProbe();
    await read(probe);
    expect(await logicIds(probe)).toEqual([0, 1]);
    expect(mainCalls()).toEqual(['info', 'info -m', 'info']);
  });

  it('asks for the mapping again after a driver error', async () => {
    standIn(TABLE_OR_MAPPING);
    machine.write('mapping', 'dcmi call failed. ret is -8006');
    const probe = ascendProbe();
    expect(await logicIds(probe)).toEqual([0, 1]);
    setChips({ 4: 'OK', 7: 'OK' });
    expect(await logicIds(probe)).toEqual([14, 17]);
  });

  it('keeps the visibility variable from the tool', async () => {
    vi.stubEnv('ASCEND_RT_VISIBLE_DEVICES', '1');
    standIn('echo "${ASCEND_RT_VISIBLE_DEVICES-unset}" >> seen; cat table');
    await ascendProbe().readFully();
    expect([...new Set(linesOf('seen'))]).toEqual(['unset']);
  });

  it.each([
    ['prints nothing', 'true', 'no chip rows'],
    ['prints nonsense', 'head -c 5000 /dev/urandom', 'no chip rows'],
    ['reports a driver error and exits 0', 'echo "init failed. ret is -8020"', '-8020 (the device is busy'],
    ['reports a driver error on standard error', 'echo "ret is -8002" >&2; exit 9', 'status 9: driver error -8002 (no'],
    ['reports a code that is not known', 'echo "ret is -1234"', '-1234 (meaning unknown)'],
    ['prints half a table and exits 1', 'head -n 8 table; exit 1', 'exited with status 1'],
    ['dies after one chip', 'head -n 7 table; kill -KILL $$', 'was ended by SIGKILL'],
    ['stops within a chip', 'head -n 8 table', 'breaks off'],
    ['prints without end', 'yes', 'printed more than 4 MiB'],
    ['leaves a daemon that prints without end', 'setsid yes &', 'printed more than 4 MiB'],
  ])('fails when the tool %s', async (_what, script, message) => {
    standIn(script);
    await expect(read()).rejects.toThrow(message);
  });

  it('fails when the tool cannot be started', async () => {
    machine.write('bin/npu-smi', '#!/no/such/interpreter\n', 0o755);
    await expect(read()).rejects.toThrow('could not be started');
  });

  it('starts nothing once aborted', async () => {
    standIn('cat table');
    await expect(ascendProbe().read(AbortSignal.abort())).rejects.toThrow('aborted');
    expect(existsSync(machine.path('npu-smi.calls'))).toBe(false);
  });

  it('kills a hung tool and its children on abort', async () => {
    standIn('trap "" TERM; sleep 30 & printf "%s\\n" $$ $! > pids; wait');
    const abort = new AbortController();
    const reading = ascendProbe().read(abort.signal);
    await vi.waitFor(() => expect(linesOf('pids')).toHaveLength(2), 10_000);
    abort.abort();
    await expect(reading).rejects.toThrow('npu-smi info did not finish in time');
    await vi.waitFor(() => expect(linesOf('pids').filter(isRunning)).toEqual([]), 5000);
  });

  it('does not settle while something that it started outlives the kill', async () => {
    // Outside the process group it survives, as a process stuck in a driver does.
    standIn(`setsid sh -c 'touch started; sleep 1; touch ended' & wait`);
    const abort = new AbortController();
    const reading = ascendProbe().read(abort.signal);
    await vi.waitFor(() => expect(existsSync(machine.path('started'))).toBe(true), 10_000);
    abort.abort();
    await expect(reading).rejects.toThrow('did not finish in time');
    expect(existsSync(machine.path('ended'))).toBe(true);
  });

  it('is detected when npu-smi is on PATH', () => {
    standIn('cat table');
    expect(detectVendor(machine.machine)).toBe('ascend');
  });

  it.skipIf(toolIsInstalled)('is not detected, and fails, without an executable npu-smi', async () => {
    vi.stubEnv('PATH', machine.path('bin'));
    machine.write('bin/npu-smi', '');
    expect(detectVendor(machine.machine)).not.toBe('ascend');
    await expect(read()).rejects.toThrow('npu-smi is not on PATH');
  });
});
