// What every chip probe promises.
import { existsSync } from 'node:fs';
import { chipFactsSchema } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { AscendProbe } from './ascend/probe.ts';
import { NvidiaProbe } from './nvidia/probe.ts';
import type { Probe } from './probe.ts';
import { simulatedProbe } from './simulated.ts';
import { ascendTable, Followed, TestMachine, until } from './test-machine.ts';
import { TpuProbe } from './tpu/probe.ts';

interface Subject {
  /** Makes a host of three good chips. */
  install(machine: TestMachine): Probe;
  loseMiddleChip(machine: TestMachine): void;
  /** A file that the reading is made of, or a folder if `garbles` is false. */
  source: string;
  garbles: boolean;
  /** Null for a probe that runs no tool, and so cannot hang or crash. */
  tool: string | null;
}

const gpuRows = (uuids: string[]) =>
  uuids
    .map((uuid, index) => `${index}, GPU-${uuid}, NVIDIA L4, 00000000:${uuid}0:00.0, 40, 20.5, 0, 0, 23034, 0\n`)
    .join('');

const SUBJECTS: Record<string, Subject> = {
  ascend: {
    install(machine) {
      machine.write('output', ascendTable({ 1: 'OK', 2: 'OK', 4: 'OK' }));
      machine.tool('npu-smi', 'cat output');
      return new AscendProbe(machine);
    },
    loseMiddleChip: (machine) => machine.write('output', ascendTable({ 1: 'OK', 4: 'OK' })),
    source: 'output',
    garbles: true,
    tool: 'npu-smi',
  },
  nvidia: {
    install(machine) {
      machine.write('output', gpuRows(['a', 'b', 'c']));
      machine.tool('nvidia-smi', 'cat output');
      return new NvidiaProbe(machine);
    },
    loseMiddleChip: (machine) => machine.write('output', gpuRows(['a', 'c'])),
    source: 'output',
    garbles: true,
    tool: 'nvidia-smi',
  },
  tpu: {
    install(machine) {
      for (const slot of [4, 5, 6]) machine.vfioTpu(`0000:00:0${slot}.0`, '0x0063', slot);
      return new TpuProbe(machine, { removesLockfile: true });
    },
    loseMiddleChip: (machine) => machine.remove('sys/bus/pci/devices/0000:00:05.0'),
    source: 'sys',
    garbles: false,
    tool: null,
  },
  simulated: {
    install: (machine) => simulatedProbe('910b:3', machine.path('faults')),
    loseMiddleChip: (machine) => machine.write('faults', '{"1": "missing"}'),
    source: 'faults',
    garbles: true,
    tool: null,
  },
};

describe.each(Object.entries(SUBJECTS))('the %s probe', (_name, subject) => {
  const start = () => {
    const machine = new TestMachine();
    return { machine, probe: new Followed(subject.install(machine)) };
  };
  const goodChips = (chips: Followed['chips']) =>
    chips
      .filter(({ reportedHealth }) => reportedHealth === 'OK')
      .map(({ uuid, card, chip }) => uuid ?? `${card}/${chip}`);

  test('gives facts that the coordinator accepts, each chip with an identity and a number of its own, and the same again', async () => {
    const { probe } = start();
    const facts = chipFactsSchema.array().parse(await probe.readFully());
    expect(new Set(goodChips(probe.chips)).size).toBe(3);
    expect(facts.map(({ logicId }) => logicId)).toEqual([0, 1, 2]);
    expect(chipFactsSchema.array().parse(await probe.readFully())).toEqual(facts);
  });

  test("does not give a lost chip's identity to its neighbour", async () => {
    const { machine, probe } = start();
    const [first, , last] = goodChips(await probe.readFully());
    subject.loseMiddleChip(machine);
    expect(goodChips(await probe.readFully())).toEqual([first, last]);
  });

  test.each(['', '\n', 'Segmentation fault\n', '0, 1, 2\n| 3 |\n\u0000\uFFFD'])(
    'fails, and does not say "no chips", on %j',
    async (nonsense) => {
      const { machine, probe } = start();
      await probe.readFully();
      if (subject.garbles) machine.write(subject.source, nonsense);
      else machine.remove(subject.source);
      await expect(probe.read()).rejects.toThrow(/\w/);
    },
  );

  test.skipIf(subject.tool === null)(
    'fails when its tool crashes after printing, and works again when the tool does',
    async () => {
      const { machine, probe } = start();
      machine.tool(subject.tool!, 'cat output; kill -KILL $$');
      await expect(probe.read()).rejects.toThrow('SIGKILL');
      machine.tool(subject.tool!, 'cat output');
      expect(await probe.readFully()).toHaveLength(3);
    },
  );

  test.skipIf(subject.tool === null)('gives up on a hung tool when told to', async () => {
    const { machine, probe } = start();
    machine.tool(subject.tool!, 'touch hung; sleep 60');
    const controller = new AbortController();
    const reading = probe.read(controller.signal);
    await until(() => existsSync(machine.path('hung')));
    controller.abort();
    await expect(reading).rejects.toThrow('did not finish in time');
  });
});
