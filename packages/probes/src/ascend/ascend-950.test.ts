import { chipFactsSchema } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { Followed, patience, TestMachine } from '../test-machine.ts';
import { NIC_MAPPING, parseBoard } from './board.ts';
import { examineAscendNetwork } from './findings.ts';
import { layersOf } from './layers.ts';
import { AscendProbe } from './probe.ts';
import { drawTable, LAYOUTS } from './test-tables.ts';

const ANSWER = 'case "$*" in *" -c "*) exit 215;; esac; cat "$(echo "$*" | tr -d " -")"';
const TWO = { ...LAYOUTS['950'], cards: [0, 2] };

/** As servers and racks lay it out. */
function eid(die: number, port: number, entity: number): string {
  return Buffer.from([0, 0, 0, 0, 0, (die << 6) | port, entity, 0, 0, 0x10, 0, 0, 0xdf, 0, 0, 1]).toString('hex');
}
const ETHERNET_EID = '0000000000000ac00000000001020300';

function deviceInfo(ports: string[], interfaces: string[] = [], devices: string[][] = []): string {
  return [
    '| UDie ID | Port ID | Speed Ability(Gbps) | Port Type | Link Status | Media Type |',
    '+---------+',
    ...ports.map((port, at) => `| 0 | ${at} | 400 | ${port.replace(' ', ' | ')} | Electrical |`),
    '| Interface Name | IP Address | Netmask | Bond Mode | Slaves |',
    ...['end0v0 | 192.168.2.9', ...interfaces].map((each) => `| ${each} | 255.255.255.0 | NA | NA |`),
    '| Name | EID Index | EID |',
    ...devices.flatMap((eids) =>
      eids.map((each, at) => `| ${at ? '' : 'udma'} | ${at} | ${each.match(/.{4}/g)?.join(':')} |`),
    ),
  ].join('\n');
}

function startHost() {
  const machine = new TestMachine();
  const answer = (call: string, text: string) => machine.write(call.replaceAll(/[ -]/g, ''), text);
  for (const tool of ['npu-smi', 'hccn_tool', 'ip']) machine.tool(tool, ANSWER);
  answer('info', drawTable(TWO));
  answer(
    'info -m',
    'NPU ID  Slot ID  Chip ID  Chip Phy-ID  Chip Name\n0  0  0  8  Ascend950PR\n2  2  0  10  Ascend950PR',
  );
  const probe = new Followed(new AscendProbe(machine));
  /** The two chips' networks, 15 s after they have got these ports. */
  const withPorts = async (...byChip: string[][]) => {
    for (const [at, ports] of byChip.entries()) answer(`-g -dev_info -i ${TWO.cards[at]}`, deviceInfo(ports));
    machine.skippedMs += 15_000;
    return (await probe.readFully()).map(({ networkUp, codes = [] }) => [networkUp, ...codes.map(({ code }) => code)]);
  };
  return { machine, answer, probe, withPorts };
}

test.each(['Health Status', 'Health'])('a 950 has its ids, its counts, and its codes under "%s"', async (key) => {
  const { answer, probe } = startHost();
  answer('info', drawTable(TWO).replace('OK', 'Alarm'));
  answer('info -t health -i 0', `\tNPU ID : 0\n\t${key} : Alarm\n\tError Code : 80E01801\n\tError Information : ECC\n`);
  const counts = ['Error Count : 2', 'Isolated Pages Count : 1', 'Next-Isolated Pages Count : 9'];
  answer('info -t ecc -i 2', ['NPU ID : 2', ...counts.map((count) => `HBM Double Bit ${count}`), '', ''].join('\n'));
  expect(await probe.readFully()).toMatchObject([
    { card: 0, chip: null, logicId: 0, physicalId: 8, codes: [{ code: '80E01801' }] },
    { card: 2, chip: null, logicId: 2, physicalId: 10, ecc: { doubleBit: 2, isolatedPages: 1 } },
  ]);
});

describe("a 950's ports", () => {
  test('are no fault without a cable', async () => {
    const { answer, withPorts } = startHost();
    answer('-g -port_info -i 0 -u 0 -p 1', 'port_id: 0x1\nport_enable: off\n');
    for (const _round of [1, 2])
      expect(await withPorts(['UB UP', 'UB DOWN', 'ETH DOWN'], [])).toEqual([[true], [null]]);
  });

  test('fail the chip once one on UB has stayed down, and only slow the host if every chip has lost one', async () => {
    const { answer, withPorts } = startHost();
    answer('-g -port_info -i 0 -u 0 -p 0', 'port_enable: on\n');
    expect(await withPorts(['UB DOWN'], ['UB UP'])).toEqual([[false], [true]]);
    expect(await withPorts(['UB DOWN'], ['UB UP'])).toEqual([[false, '20001002'], [true]]);
    expect(await withPorts(['UB UP'], ['UB UP'])).toEqual([[true], [true]]);
    await withPorts(['UB DOWN'], ['UB DOWN']);
    expect(await withPorts(['UB DOWN'], ['UB DOWN'])).toEqual([
      [true, '20000002'],
      [true, '20000002'],
    ]);
  });

  test('slow the chip with half of its Ethernet bond down, and cut it off with all', async () => {
    const { withPorts } = startHost();
    expect(await withPorts(['ETH UP', 'ETH DOWN'], [])).toEqual([[true, '110000002'], [null]]);
    expect(await withPorts(['ETH DOWN', 'ETH DOWN'], [])).toEqual([[false], [null]]);
  });
});

describe("a 950's addresses", () => {
  const summaryOf = (board: string, superPod: string, physicalId: number, devices: string[][]) => {
    const eids = devices.map((each) => each.map((hex) => Buffer.from(hex, 'hex')));
    return layersOf(parseBoard(`Main Board ID : ${board}`, superPod), physicalId, eids, null).flatMap(
      ({ layer, addresses }) => addresses.map(({ address, ports, plane }) => [layer, address, ports.join(), plane]),
    );
  };

  test('are read on a server of a super-pod, and doctor names a chip that has none', async () => {
    const { machine, answer, probe } = startHost();
    const devices = [[eid(1, 0, 2)], [eid(1, 4, 5), eid(1, 63, 5)], [eid(0, 63, 3)], [ETHERNET_EID]];
    answer('-g -dev_info -i 0', deviceInfo(['UB UP'], ['bond0 | 10.1.2.3'], devices));
    answer('-g -dev_info -i 2', deviceInfo([]));
    answer('info -t board -i 0', '\tBoard ID : 0x2a\n\tMain Board ID : 0x25\n');
    answer('info -t spod-info -i 0', 'Super Pod Size : 64\nSuper Pod ID : 7\nServer Index : 1\nSuper Pod Type : 0\n');
    machine.write(NIC_MAPPING, JSON.stringify({ npuNics: [{ npuId: 0, nicNames: ['ens1', 'ens2'] }] }));
    answer('-o addr show dev ens2 scope global', '3: ens2    inet 10.9.0.4/24 brd 10.9.0.255 scope global ens2\n');

    const uplinks = [1, 2, 3, 4, 5, 6, 7, 8].map((port) => `0/${port}`);
    expect(chipFactsSchema.parse((await probe.readFully())[0])).toMatchObject({
      deviceIp: '10.1.2.3',
      superPod: { id: 7 },
      networkLayers: [
        { layer: 0, addresses: [{ type: 'EID', address: eid(1, 4, 5), ports: ['1/4'], plane: '1' }] },
        { layer: 1, instance: '7', addresses: [{ address: eid(0, 63, 3), ports: uplinks, plane: '0' }] },
        { layer: 2, addresses: [{ type: 'IPV4', address: '10.1.2.3', ports: ['1/8'], plane: 'CLUSTER' }] },
        { layer: 3, addresses: [{ type: 'IPV4', address: '10.9.0.4', ports: ['d2h'], plane: 'CLUSTER' }] },
      ],
    });
    expect(await examineAscendNetwork(machine, probe.chips, patience())).toEqual([
      { status: 'warning', text: expect.stringMatching(/^no address that leads off this host.*: chip 2$/) },
    ]);
  });

  test('are mirrored between the halves of a host in a rack', () => {
    const rack = 'Super Pod Size : 64\nSuper Pod ID : 1\nChassis ID : 3\nSuper Pod Type : 2';
    const devices = [[eid(0, 63, 2)], [eid(1, 63, 2)], [eid(0, 3, 4)], [eid(1, 7, 4)]];
    expect(summaryOf('0x07', rack, 11, devices)).toEqual([
      [0, eid(0, 3, 4), '0/3', '0'],
      [1, eid(1, 63, 2), '1/0,1/1,1/2,1/3,1/5,1/6', '0'],
      [1, eid(0, 63, 2), '0/1,0/2', '1'],
    ]);
    expect(summaryOf('0x07', rack, 12, devices)).toEqual([
      [0, eid(1, 7, 4), '1/7', '1'],
      [1, eid(0, 63, 2), '0/0,0/1,0/2,0/3,0/4,0/5', '0'],
      [1, eid(1, 63, 2), '1/1,1/2', '1'],
    ]);
  });

  test('are those of single ports on a mesh of cards, and none on a lone card', () => {
    const [port, group] = ['000000000000000000100000dfdf0028', '000000000000000000100000dfdf0051'];
    const none = 'This device does not support querying spod-info.';
    expect(summaryOf('0x6c(4P)', none, 0, [[port, group]])).toEqual([[0, port, '0/5', '0']]);
    expect(summaryOf('0x68(1P)', none, 0, [[port, group]])).toEqual([]);
  });

  test('are not guessed when the board does not answer', () => {
    expect(() => parseBoard('Failed to query "board" info.', '')).toThrow('npu-smi printed');
  });
});
