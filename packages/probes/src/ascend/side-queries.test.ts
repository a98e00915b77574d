import { describe, expect, test } from 'vitest';
import { ascendTable, Followed, TestMachine, until } from '../test-machine.ts';
import { ChipCodes } from './chip-codes.ts';
import { parseEcc } from './details.ts';
import { AscendProbe } from './probe.ts';

/** Each call prints the file named after its arguments, and hangs while there is one with `.hang` added. */
const ANSWER = 'name=$(echo "$*" | tr -d " -"); while [ -e "$name.hang" ]; do sleep 0.02; done; cat "$name"';
const health = (word: string, codes: string) => `\tHealth Status : ${word}\n\tError Code : ${codes}\n`;

function startHost(table = ascendTable({ 4: 'OK', 7: 'OK' })) {
  const machine = new TestMachine();
  const answer = (call: string, text: string) => machine.write(call.replaceAll(/[ -]/g, ''), text);
  machine.tool('npu-smi', ANSWER);
  answer('info', table);
  return { machine, answer, probe: new Followed(new AscendProbe(machine)) };
}

describe('fault codes', () => {
  const CALL = 'info -t health -i 7 -c 0';

  test('are asked for only while a chip is not OK', async () => {
    const { machine, answer, probe } = startHost(ascendTable({ 4: 'OK', 7: 'Alarm' }));
    answer(CALL, health('Alarm', '080E01801 a4025021'));
    const [good, bad] = await probe.readFully();
    expect([good?.codes, bad?.codes?.map(({ code }) => code), bad?.codesIncomplete]).toEqual([
      [],
      ['80E01801', 'A4025021'],
      undefined,
    ]);
    answer('info', ascendTable({ 4: 'OK', 7: 'OK' }));
    expect((await probe.read())[1]?.codes).toEqual([]);
    expect(machine.lines('npu-smi.calls').filter((call) => call.includes('health'))).toEqual([CALL]);
  });

  test('never delay a change of word, and an old harmless code does not hide it', async () => {
    const { machine, answer, probe } = startHost(ascendTable({ 4: 'OK', 7: 'Warning' }));
    answer(CALL, health('Warning', '80E38009'));
    await probe.readFully();

    answer(`${CALL}.hang`, '');
    answer('info', ascendTable({ 4: 'OK', 7: 'Critical' }));
    const waiting = {
      reportedHealth: 'Critical',
      codes: [{ code: '80E38009' }],
      codesIncomplete: true,
      awaitingCodes: true,
    };
    for (let round = 0; round < 3; round++) expect((await probe.read())[1]).toMatchObject(waiting);
    answer(CALL, health('Critical', '80E01801'));
    machine.remove('infothealthi7c0.hang');
    await until(() => !probe.chips[1]?.codesIncomplete);
    expect(probe.chips[1]?.codes).toMatchObject([{ code: '80E01801' }]);
    expect(machine.lines('npu-smi.calls').filter((call) => call === CALL)).toHaveLength(2);
  });

  test('leave it to the word when they cannot be read, and say so once', async () => {
    const { machine, answer, probe } = startHost(ascendTable({ 7: 'Alarm' }));
    answer(CALL, health('Alarm', 'please wait'));
    await probe.readFully();
    const [chip] = await probe.readFully();
    expect([chip?.codes, chip?.codesIncomplete, chip?.awaitingCodes]).toEqual([[], true, undefined]);
    expect(machine.warnings).toEqual([expect.stringContaining('cannot read the fault codes of card 7')]);
  });

  test('name a dropped card when the chip is not ready', async () => {
    const { answer, probe } = startHost(ascendTable({ 7: 'Alarm' }));
    answer(CALL, 'dcmi_get_device_health failed. ret is -8012');
    expect(await probe.readFully()).toMatchObject([{ codes: [{ code: '40F84E00' }] }]);
  });
});

describe("an event's code", () => {
  function raised() {
    const { machine, answer } = startHost();
    const codes = new ChipCodes(machine, { card: 7, chip: 0 }, () => {});
    const beforeMs = machine.clock.now();
    codes.raise({ code: '80E01801', severity: 3 });
    return { machine, answer, codes, beforeMs };
  }

  test('outlasts a poll that began before it, and polls that lag behind it', () => {
    const { machine, codes, beforeMs } = raised();
    codes.observe('OK', machine.clock.now() + 1000);
    machine.skippedMs += 60_000;
    codes.observe('OK', beforeMs);
    expect(codes.facts.codes).toHaveLength(1);
    codes.observe('OK', machine.clock.now());
    expect(codes.facts.codes).toEqual([]);
  });

  test('keeps its severity while polls show it, and ends when they stop', async () => {
    const { machine, answer, codes } = raised();
    answer('info -t health -i 7 -c 0', health('Critical', '80E01801'));
    codes.observe('Critical', machine.clock.now());
    await codes.query.settle();
    expect(codes.facts).toEqual({ codes: [{ code: '80E01801', severity: 3 }] });
    codes.observe('OK', machine.clock.now());
    expect(codes.facts).toEqual({ codes: [] });
  });
});

describe('the network', () => {
  function withPorts() {
    const host = startHost();
    host.machine.tool('hccn_tool', ANSWER);
    for (const name of ['davinci2', 'davinci10', 'davinci_manager']) host.machine.write(`dev/${name}`, '');
    const later = () => {
      host.machine.skippedMs += 15_000;
      return host.probe.readFully();
    };
    return { ...host, later };
  }

  test("is asked about by physical id, and the tool's address wins over the boot-time one", async () => {
    const { machine, answer, probe } = withPorts();
    machine.write('etc/hccn.conf', '\uFEFFaddress_2=10.0.0.2\r\naddress_10=10.0.0.10\r\n');
    answer('-i 10 -ip -g', 'ipaddr:10.9.9.9\nnetmask:255.0.0.0\n');
    answer('-i 2 -link -g', 'link status: UP\n');
    answer('-i 10 -link -g', 'link status: DOWN\n');
    expect(await probe.readFully()).toMatchObject([
      { card: 4, logicId: 0, physicalId: 2, deviceIp: '10.0.0.2', networkUp: true },
      { card: 7, logicId: 1, physicalId: 10, deviceIp: '10.9.9.9', networkUp: false },
    ]);
  });

  test('is asked about in every round only while a link is down', async () => {
    const { machine, answer, probe } = withPorts();
    machine.write('etc/hccn.conf', 'address_2=10.0.0.2');
    const seen = [];
    for (const status of ['DOWN', 'UP', 'DOWN']) {
      answer('-i 2 -link -g', `link status: ${status}`);
      seen.push((await probe.readFully())[0]?.networkUp);
    }
    expect(seen).toEqual([false, true, true]);
  });

  test('is not down for a port that was never in use, nor changed by an answer that cannot be read', async () => {
    const { answer, later } = withPorts();
    const steps: [string, string, boolean | null][] = [
      ['link status: DOWN', 'Init', null],
      ['link status: UP', 'Init', true],
      ['Command execute failed!', 'Success', true],
      ['link status: UP', 'Socket failed', false],
      ['link status: DOWN', 'Success', false],
    ];
    for (const [link, netHealth, networkUp] of steps) {
      answer('-i 2 -link -g', link);
      answer('-i 2 -net_health -g', `net health status: ${netHealth}`);
      expect((await later())[0]?.networkUp, link).toBe(networkUp);
    }
  });

  test('keeps its ids when a card drops, and holds up no reading when its tool hangs', async () => {
    const { machine, answer, probe } = withPorts();
    answer('-i 2 -link -g.hang', '');
    await probe.read();
    answer('info', ascendTable({ 7: 'OK' }));
    machine.skippedMs += 15_000;
    expect(await probe.read()).toMatchObject([{ card: 7, logicId: 1, physicalId: 10 }]);
    const hungCalls = () => machine.lines('hccn_tool.calls').filter((call) => call === '-i 2 -link -g');
    await until(() => hungCalls().length > 0);
    expect(hungCalls()).toHaveLength(1);
  });
});

test('an A3 chip has its ECC counts and its place in the super-pod', async () => {
  const { answer, probe } = startHost(ascendTable({ 1: 'OK', 2: 'OK' }, 'Ascend910'));
  answer(
    'info -t spod-info -i 1 -c 0',
    '\tSDID : 4194304\n\tSuper Pod Size : 384\n\tSuper Pod ID : 3\n\tServer Index : 1\n',
  );
  answer('info -t spod-info -i 2 -c 0', '\tSDID : 4294967295\n\tSuper Pod ID : 4294967295\n');
  const counts = ['DDR Single Bit Error Count : 1', 'HBM Single Bit Error Count : 2', 'HBM Double Bit Error Count : 4'];
  const rest = [
    'HBM Double Bit Aggregate Total Err Cnt : 90',
    'HBM Double Bit Isolated Pages Count : 5',
    'Chip ID : 0',
  ];
  answer('info -t ecc -i 2', [...counts, ...rest, 'HBM Double Bit Error Count : 70', 'Chip ID : 1'].join('\n'));
  expect(await probe.readFully()).toMatchObject([
    { superPod: { id: 3, deviceId: 4_194_304 }, ecc: undefined },
    { superPod: undefined, ecc: { singleBit: 3, doubleBit: 4, isolatedPages: 5 } },
  ]);
});

test('a chip whose every query hangs costs the others no answer', async () => {
  const { machine, answer, probe } = startHost(ascendTable({ 0: 'OK', 1: 'OK' }, 'Ascend910'));
  machine.tool('hccn_tool', ANSWER);
  for (const call of ['-i 0 -link -g', '-i 0 -ip -g', 'info -t ecc -i 0', 'info -t spod-info -i 0 -c 0'])
    answer(`${call}.hang`, '');
  answer('-i 1 -link -g', 'link status: UP');
  answer('-i 1 -ip -g', 'ipaddr:10.0.0.1');
  answer('info -t ecc -i 1', 'HBM Double Bit Error Count : 4\nChip ID : 0');
  answer('info -t spod-info -i 1 -c 0', 'SDID : 5\nSuper Pod ID : 3');
  await probe.read();
  const answers = { networkUp: true, deviceIp: '10.0.0.1', ecc: { doubleBit: 4 }, superPod: { id: 3 } };
  await expect.poll(() => probe.chips[1], { timeout: 15_000 }).toMatchObject(answers);
}, 20_000);

test.each([
  ['above', 'Chip ID : 0\nFailed to query npu chip: 0 info.\n\nChip ID : 1\nDDR Double Bit Error Count : 4\n\n'],
  ['under', 'Chip ID : 0\nFailed to query npu chip: 0 info.\n\nDDR Double Bit Error Count : 4\nChip ID : 1\n\n'],
])("ECC counts go to the chip whose id is %s them, though its twin's query fails", (_where, output) => {
  expect([...parseEcc(output)]).toMatchObject([[1, { doubleBit: 4 }]]);
});
