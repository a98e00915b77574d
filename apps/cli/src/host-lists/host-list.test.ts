import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MusterError } from '@muster/model';
import { formatDestination } from '@muster/providers/ssh';
import { afterAll, expect, test } from 'vitest';
import { damaged, forAll, valueOrRefusal } from '../../../../test/support/properties.mjs';
import { readHostList } from './host-list.ts';

const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
afterAll(() => rmSync(dir, { recursive: true }));

function read(contents: string | Buffer) {
  writeFileSync(join(dir, 'hosts.txt'), contents);
  return readHostList([], join(dir, 'hosts.txt'));
}

test.each([
  ['npu[08-10]', 'npu08 npu09 npu10'],
  ['ops@r[1-2]n[1,7]:2222', 'ops@r1n1:2222 ops@r1n7:2222 ops@r2n1:2222 ops@r2n7:2222'],
  ['192.0.2.[9-10]', '192.0.2.9 192.0.2.10'],
  ['a-[9-10],b[01,03]-ib,c', 'a-9 a-10 b01-ib b03-ib c'],
  ['r[1-2]-n[099-100]', 'r1-n099 r1-n100 r2-n099 r2-n100'],
  ['n[08:10],s[0:4:2],db-[b:c]:2222', 'n08 n09 n10 s0 s2 s4 db-b:2222 db-c:2222'],
  ['n[9007199254740992-9007199254740993]', 'n9007199254740992 n9007199254740993'],
  ['[::1],[::2]:23', '::1 [::2]:23'],
  ['2001:db8::1', '2001:db8::1'],
  ['ssh://me@corp@[2001:db8::1]:23', 'me@corp@[2001:db8::1]:23'],
])('%s stands for %s', async (word, expected) => {
  const hosts = await readHostList([word], undefined);
  expect(hosts.map(({ destination }) => formatDestination(destination)).join(' ')).toBe(expected);
});

test.each(['utf8', 'utf16le'] as const)(
  'a %s file may have comments, blank lines, repeats, names and labels',
  async (encoding) => {
    const text = '\uFEFF# rack 1\r\n\r\n  npu1\track=r1  # new\r\n192.0.2.1:23 name=npu2\r\nnpu1 rack=r1';
    expect(await read(Buffer.from(text, encoding))).toEqual([
      { destination: { host: 'npu1' }, labels: { rack: 'r1' } },
      { destination: { host: '192.0.2.1', port: 23 }, name: 'npu2', labels: {} },
    ]);
  },
);

test.each([
  ['npu1 npu2', '"npu2" is out of place'],
  ['npu1:65536', 'must be a number from 1 to 65535'],
  ['npu[3-1]', 'runs backwards'],
  ['npu[1-2] name=a', 'a range cannot share the name'],
  ['npu[1-99999999999]', 'at most 10000 hosts'],
  ['n[1-200][1-200]', 'at most 10000 hosts'],
  ['n[1:99999999999999999999]', 'at most 10000 hosts'],
  ['n[1-]', 'is not a range'],
  ['n[1:4:0]', 'is not a range'],
  ['n[1-4', 'is not a host'],
  ['w0.svc:8', '":8" in "w0.svc:8" is read as an SSH port, but in an MPI host file it counts slots'],
  ['w0:96 ifhn=w0-ib', 'counts slots'],
  ['w0:30:mlx5_0', 'counts slots'],
  ['first rack=2', 'listed twice'],
  ['$(id)@npu1', 'is not a host'],
  ["npu1';id", 'is not a host'],
  ['-oProxyCommand', 'is not a host'],
  ['npu1 name=$(id)', 'name: must be'],
])('%s is refused with its line', async (line, cause) => {
  const refusal = read(`first\n${line}\n`);
  await expect(refusal).rejects.toThrow('hosts.txt:2: ');
  await expect(refusal).rejects.toThrow(cause);
});

test('a list without a host is refused', async () => {
  await expect(read('# none yet\n')).rejects.toThrow('lists no host');
});

/** Each host as NAME=DESTINATION, and then the notes. */
async function summaryOf(text: string, words: string[] = [], limit?: string) {
  writeFileSync(join(dir, 'hosts.txt'), text);
  const notes: string[] = [];
  const hosts = await readHostList(words, join(dir, 'hosts.txt'), { tell: (note) => notes.push(note), limit });
  const shown = hosts.map(({ name, destination }) => (name ? `${name}=` : '') + formatDestination(destination));
  return [shown.join(' '), ...notes].join('\n');
}

const LAB = 'ops@login a01=deep@a.test:2200 a02=deep@a.test:2201 ops@b1:2022 ops@b2:2022 v6=me@[2001:db8::6]:23';

test.each([
  ['a PBS node file', 'n1\nn1\nn2\nn2\n', 'n1 n2'],
  ['Open MPI', 'n1 slots=4 max_slots=8\nn1 slots = 2\nn2 slots=4 port=2222 username=mpi', 'n1 mpi@n2:2222'],
  [
    "Open MPI's users",
    'n1 slots=8 max-slots=16 port=2222 user=a\nn2 user-name=b\nn3 max_slots=2 user_name = c\nn4 username=d port = 23',
    'a@n1:2222 b@n2 c@n3 d@n4:23',
  ],
  ['sinfo -o %N', 'NODELIST\ng[1-2]\n', 'g1 g2'],
  [
    'sinfo -N -l',
    'Mon Jan 04 10:00:00 2027\nNODELIST NODES PARTITION STATE S:C:T\ng1 1 a* idle 2:8:1\ng1 1 b idle 2:8:1',
    'g1',
  ],
  ['sinfo -R', 'REASON USER TIMESTAMP NODELIST\nNot responding slurm 2027-01-04T10:00:00 g[1-2]', 'g1 g2'],
  [
    'sinfo',
    'PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\na* up infinite 2 mix g[1-2]\nb up infinite 0 n/a\nc up 1:00 1 idle~ c1',
    'g1 g2\nc1 is left out, as its state is idle~',
  ],
  [
    "slurm.conf's absent nodes",
    `NodeName=g1
     NodeName=f[1-2] State=future
     NodeName=DEFAULT State=CLOUD
     NodeName=g2 State=UNKNOWN
     NodeName=c1
     PartitionName=all State=UP`,
    'g1 g2\nf[1-2] is left out, as its state is future\nc1 is left out, as its state is CLOUD',
  ],
  [
    "scontrol's absent nodes",
    `NodeName=g1\n NodeAddr=(null) NodeHostName=(null)\n State=IDLE+CLOUD+POWER_DOWN\n Reason=was State=FUTURE
     NodeName=g2\n State=MIXED+DYNAMIC_FUTURE
     NodeName=f1\n NodeAddr=(null)\n State=FUTURE
     NodeName=c1\n State=IDLE+CLOUD+POWERED_DOWN`,
    'g1 g2\nf1 is left out, as its state is FUTURE\nc1 is left out, as its state is IDLE+CLOUD+POWERED_DOWN',
  ],
  [
    'text that Ansible marks unsafe',
    '{"_meta":{"hostvars":{"g1":{"ansible_user":{"__ansible_unsafe":"bob"}}}},"gpu":{"hosts":[{"__ansible_unsafe":"g1"}]}}',
    'bob@g1',
  ],
  ['ports', 'n1:22\nn2:2222\nssh://n3:8', 'n1:22 n2:2222 n3:8'],
  [
    'slurm.conf',
    `ClusterName=lab
     NodeName=DEFAULT CPUs=96
     nodename=g[1-2] Port=6818 \\
       NodeAddr=10.0.0.[7-8] Gres=gpu:a100:8 # NodeAddr=old
     NodeName=c1,c2 NodeHostname=h[1-2] Features="a,b"
     NodeName=d[08-09]
     PartitionName=all Nodes=ALL`,
    'g1=10.0.0.7 g2=10.0.0.8 c1=h1 c2=h2 d08 d09',
  ],
  [
    'scontrol show nodes',
    'NodeName=g1 Arch=x86_64\n   NodeAddr=10.0.0.7 NodeHostName=g1\n\nNodeName=g2\n   NodeAddr=g2 NodeHostName=g2\n',
    'g1=10.0.0.7 g2',
  ],
  ['names that look like numbers', 'all:\n  hosts:\n    007: { ansible_host: a }', '007=a'],
  ['an inventory with no group', 'g1 ansible_host=10.0.0.7 rack="r 1"', 'g1=10.0.0.7'],
  [
    'an INI inventory',
    `; the lab
     login
     [inner] # a comment
     a01 ansible_host=a.test ansible_port=2200 note="a # b" # ansible_user=old
     a02 ansible_ssh_host='a.test' ansible_ssh_port=2201
     [outer:children]
     inner
     [rest]
     b[1:2]:2022
     v6 ansible_host=2001:db8::6 ansible_port=23 ansible_user="{{ admin }}"
     [inner:vars]
     ansible_user = "deep"
     [outer:vars]
     ansible_user=shallow
     [all:vars]
     admin=me
     ansible_user=ops`,
    LAB,
  ],
  [
    'a YAML inventory',
    `all:
      vars: { ansible_user: ops, ansible_become_password: !vault "$ANSIBLE_VAULT;1.1" }
      hosts:
        login:
      children:
        outer:
          vars: { ansible_user: shallow }
          children:
            inner:
              vars: { ansible_user: deep }
              hosts:
                a01: &a { ansible_host: a.test, ansible_port: 2200 }
                a02: { <<: *a, ansible_port: 2201 }
        rest:
          hosts:
            b[1:2]:2022:
            v6: { ansible_host: '2001:db8::6', ansible_port: 23, ansible_user: me }`,
    LAB,
  ],
  [
    'ansible-inventory --list',
    '{"_meta":{"hostvars":{"g1":{"ansible_host":"10.0.0.7"}}},"all":{"children":["gpu"]},"gpu":{"hosts":["g1","g2"]}}',
    'g1=10.0.0.7 g2',
  ],
  [
    'groups of one depth',
    '[b]\nn1\n[a]\nn1\nn2\n[c]\nn2\n[a:vars]\nansible_user=a\n[b:vars]\nansible_user=b\n[c:vars]\nansible_user=c\nansible_group_priority=0',
    'b@n1 a@n2',
  ],
])('reads %s', async (_name, text, expected) => expect(await summaryOf(text)).toBe(expected));

test('the variables beside an inventory count, and its key is used', async () => {
  const files = {
    hosts: '[gpu]\ng1\ng2 ansible_user=own\n[gpu:vars]\nansible_user=weak',
    'group_vars/all.yml': 'ansible_user: ops\nansible_ssh_private_key_file: /keys/lab',
    'group_vars/gpu/ssh.yaml': 'ansible_port: 2222',
    'group_vars/gpu/vault': '$ANSIBLE_VAULT;1.1;AES256\n3132',
    'host_vars/g1': 'ansible_host: 10.0.0.7',
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(join(dir, 'lab', name, '..'), { recursive: true });
    writeFileSync(join(dir, 'lab', name), text);
  }
  expect(await readHostList([], join(dir, 'lab/hosts'))).toMatchObject([
    { name: 'g1', destination: { host: '10.0.0.7', user: 'ops', port: 2222 }, keyFiles: ['/keys/lab'] },
    { destination: { host: 'g2', user: 'own', port: 2222 } },
  ]);
});

test('they count beside a list with no group too, where its line does not say otherwise', async () => {
  const files = {
    hosts: 'g1\nme@g2:2201 rack=r1 name=two',
    'group_vars/all.yml': 'ansible_user: ops\nansible_port: 2222',
    'host_vars/g1.yml': 'ansible_host: 10.0.0.7',
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(join(dir, 'bare', name, '..'), { recursive: true });
    writeFileSync(join(dir, 'bare', name), text);
  }
  expect(await readHostList([], join(dir, 'bare/hosts'))).toEqual([
    { name: 'g1', destination: { host: '10.0.0.7', user: 'ops', port: 2222 }, labels: {} },
    { name: 'two', destination: { host: 'g2', user: 'me', port: 2201 }, labels: { rack: 'r1' } },
  ]);
});

test('a folder is refused, with what to do', () =>
  expect(readHostList([], dir)).rejects.toThrow('it is a folder; name a file in it'));

const SITE = `nfs\n[bastion]\ngate ansible_user="{{ lookup('env', 'USER') }}"\n[a]\na[1:2]\n[b]\nb1\na2\n[gpu:children]\na\nb\n[spare]`;

test.each([
  [SITE, 'gpu', 'a1 a2 b1'],
  [SITE, 'b, nfs,spare,', 'nfs a2 b1'],
  [SITE, '!bastion', 'nfs a1 a2 b1'],
  [SITE, '!a1:gpu', 'a2 b1'],
  [SITE, 'a,&b', 'a2'],
  [SITE, '*1,ungrouped', 'nfs a1 b1'],
  ['n[1-3]', 'all,!n2', 'n1 n3'],
  ['NodeName=n[1-2] NodeAddr=h[1-2]', 'n2', 'n2=h2'],
])('a limit narrows a list (%#)', async (text, limit, expected) =>
  expect(await summaryOf(text, [], limit)).toBe(expected),
);

test.each([
  [
    'gpu,!bastoin',
    '"bastoin", which is no group or host here; the groups are a, all, b, bastion, gpu, spare, ungrouped',
  ],
  ['', '--limit names ""'],
  ['spare', '--limit leaves no host'],
])('the limit "%s" is refused', (limit, cause) => expect(summaryOf(SITE, [], limit)).rejects.toThrow(cause));

test('what may surprise is told', async () => {
  expect(await summaryOf('n1 user=bob')).toMatch(/^n1\nuser= and port= are labels/);
  expect(await summaryOf('n1:30\nn2:30')).toMatch(/^n1:30 n2:30\n":30" in "n1:30" is read as an SSH port[^\n]*$/);
  expect(await summaryOf('me@n1:8')).toMatch(/^me@n1:8\n":8"/);
  expect(await summaryOf('', ['n1:8'])).toMatch(/^n1:8\n":8"/);
  expect(await summaryOf('here ansible_connection=local\nn1 ansible_ssh_common_args="-J gate"')).toMatch(
    /^n1\nhere is left out.*\nansible_ssh_common_args is not used/,
  );
  expect(await summaryOf('NodeName=n1\nInclude more.conf')).toMatch(/^n1\nmore.conf is included and was not read/);
});

test.each([
  ['ClusterName=a\nNodeName=n[1-3] NodeAddr=h[1-2]', 'hosts.txt:2: n[1-3] names more nodes than h[1-2]'],
  ['[gpu]\nn1 n2', 'hosts.txt:2: "n2" is out of place'],
  ['[gpu:host]\nn1', 'hosts.txt:1: a section is'],
  ['[a]\nn1\n[a:children]\nb\n[b:children]\na', 'is among its own children'],
  ['a: &a\n  children:\n    b: *a', '"b" is not an Ansible group'],
  [`n1 ansible_user="{{ lookup('env', 'USER') }}"`, 'ansible_user of n1 is a template'],
  ['n1 ansible_user="a;id"', 'is not a host'],
  ['all: { hosts: { n1: { ansible_user: { __ansible_vault: $ANSIBLE_VAULT;1.1 } } } }', 'or a secret'],
  ['n1\nNODELIST\nn2', 'hosts.txt:1: "n1" is out of place'],
  ['plugin: amazon.aws.aws_ec2', 'ansible-inventory --list'],
  ['all:\n  hosts: [', 'it is not YAML'],
  ['[a]\nn[0:9999]\n'.repeat(5000), 'at most 10000 hosts'],
])('a list that cannot be read says why (%#)', (text, cause) => expect(read(text)).rejects.toThrow(cause));

test.each([
  '[a]\nn[01:03:2] ansible_host="h" ansible_port=23\n[b:children]\na\n[b:vars]\nansible_user={{ me }}\nme=ops\n',
  'all:\n  children:\n    a:\n      hosts:\n        n[a:c]: { ansible_port: 23 }\n      vars: { ansible_user: ops }\n',
  'ClusterName=lab\nNodeName=n[1-2],m NodeAddr=10.0.0.[1-3] CPUs=8\n',
])('takes or refuses a damaged list of another tool (%#)', (sound) =>
  forAll(damaged(sound), async (text) => {
    expect((await valueOrRefusal(MusterError, () => read(text)))?.length).not.toBe(0);
  }),
);
