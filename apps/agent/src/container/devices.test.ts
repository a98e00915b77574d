import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readHardLimit } from '../process/process-table.ts';
import { chipAccess, withFolders } from './devices.ts';
import { HostFiles } from './host-files.ts';
import { lockableBytes } from './limits.ts';

/** `paths` has spaces between them. */
function hostWith(paths: string, contents: Record<string, string> = {}): HostFiles {
  const root = mkdtempSync(join(tmpdir(), 'muster-root-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const file of [...words(paths), ...Object.keys(contents)]) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    if (file.includes('dangling')) symlinkSync('gone', join(root, file));
    else writeFileSync(join(root, file), contents[file] ?? '');
  }
  return new HostFiles(root);
}

const words = (text: string): string[] => text.match(/\S+/g) ?? [];
const DOCKER = { name: 'docker', version: '27.5.1' } as const;
const PODMAN = { name: 'podman', version: '4.3.1' } as const;
const HIDDEN = ['--env=ASCEND_VISIBLE_DEVICES=', '--env=NVIDIA_VISIBLE_DEVICES=void'];
const chip = { logicId: 1, physicalId: null, simulated: false };
const npu = { ...chip, vendor: 'ascend', physicalId: 4 } as const;
const gpus = ['GPU-a', 'GPU-b'].map((uuid) => ({ ...chip, vendor: 'nvidia' as const, uuid }));

const DRIVER = '/usr/local/Ascend/driver';
const DRIVER_LIBRARIES = [`${DRIVER}/lib64/common`, `${DRIVER}/lib64/driver`];
/** Every Ascend host has these, and the system's own libraries must stay out of most images. */
const ASCEND_HOST = `/dev/davinci1 /dev/davinci4 /dev/davinci_manager ${DRIVER_LIBRARIES.join('/a.so ')}/b.so
  /usr/lib64/libc.so.6 /usr/lib64/libcrypto.so.1.1 /usr/lib64/libnl-3.so.200`;

test.each([
  {
    family: '910B',
    has: '/dev/sys',
    devices: '/dev/davinci_manager /dev/devmm_svm /dev/hisi_hdc /dev/dvpp_cmdlist',
    files: '/usr/local/dcmi /usr/local/bin/npu-smi /etc/hccn.conf /var/queue_schedule',
    libraries: [],
  },
  {
    family: '950',
    has: '/usr/lib64/liburma-dangling.so',
    devices: '/dev/davinci_manager /dev/hisi_hdc /dev/ummu/tid /dev/uburma/udma0 /dev/uburma/bonding_dev_0',
    files: `/etc/hccl_rootinfo.json /usr/lib64/libummu.so.1 /usr/lib64/liburma.so.0 /usr/lib64/liburma_common.so.0
      /usr/lib64/urma /usr/lib64/libnl-3.so.200 /usr/bin/urma_admin /usr/bin/urma_perftest /usr/bin/urma_ping`,
    libraries: ['/usr/lib64'],
  },
  {
    family: '310B',
    has: '/dev/sda /dev/mem /dev/aio',
    devices: `/dev/davinci_manager_docker:/dev/davinci_manager /dev/svm0 /dev/ts_aisle /dev/upgrade /dev/sys /dev/vdec /dev/vpc
      /dev/pngd /dev/venc /dev/dvpp_cmdlist /dev/log_drv /dev/acodec /dev/ai /dev/ao /dev/vo /dev/hdmi`,
    files: `/usr/local/sbin/npu-smi /etc/sys_version.conf /etc/hdcBasic.cfg /var/slogd /var/dmp_daemon /usr/lib64/libdcmi.so
      /usr/lib64/aicpu_kernels /usr/lib64/libaicpu_scheduler.so /usr/lib64/libmmpa.so /usr/lib64/libcrypto.so.1.1
      /usr/lib/aarch64-linux-gnu/libyaml-0.so.2`,
    libraries: [`${DRIVER}/lib64`, '/usr/lib64'],
  },
])('a pod on an Ascend $family gets its own chip, and what the family shares', ({ has, devices, files, libraries }) => {
  const host = hostWith(`${ASCEND_HOST} ${has} ${devices.replace(':', ' ')} ${files}`);
  const { flags, driverFiles, libraryFolders } = chipAccess(DOCKER, [npu], host);
  const deviceFlags = words(`/dev/davinci4 ${devices}`).map((device) => `--device=${device}`);
  expect(flags.toSorted()).toEqual([...deviceFlags, ...HIDDEN].toSorted());
  expect(driverFiles.toSorted()).toEqual(words(`${DRIVER} ${files}`).toSorted());
  expect(libraryFolders).toEqual([...DRIVER_LIBRARIES, ...libraries]);

  const nothing = { flags: HIDDEN, driverFiles: [], libraryFolders: [] };
  expect(chipAccess(DOCKER, [], host)).toEqual(nothing);
  expect(chipAccess(DOCKER, [{ ...npu, simulated: true }], host)).toEqual(nothing);
});

test('a driver that was installed elsewhere is found', () => {
  const info = { '/etc/ascend_install.info': 'UserName=HwHiAiUser\nDriver_Install_Path_Param=/opt/npu\n' };
  expect(chipAccess(DOCKER, [npu], hostWith('/opt/npu/driver/lib64/driver/a.so', info))).toMatchObject({
    driverFiles: ['/opt/npu/driver', '/etc/ascend_install.info'],
    libraryFolders: ['/opt/npu/driver/lib64/driver'],
  });
});

test.each([
  [undefined, '/a:/b'],
  ['', '/a:/b'],
  ['/cann/lib64', '/a:/b:/cann/lib64'],
  ['/cann/lib64:/b', '/a:/cann/lib64:/b'],
])("the driver's folders join the search path %j", (own, whole) => {
  expect(withFolders(own, ['/a', '/b'])).toBe(whole);
});

test('GPUs go by UUID, in the words of each engine', () => {
  const flagsOf = (engine: Parameters<typeof chipAccess>[0]) => chipAccess(engine, gpus, hostWith('')).flags;
  const visible = '--env=NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b';
  expect(flagsOf(PODMAN)).toEqual(['--device=nvidia.com/gpu=GPU-a', '--device=nvidia.com/gpu=GPU-b', ...HIDDEN]);
  expect(flagsOf({ ...DOCKER, version: '19.03.0' })).toEqual([HIDDEN[0], '--gpus="device=GPU-a,GPU-b"', visible]);
  expect(flagsOf({ ...DOCKER, version: '18.09.9' })).toEqual([HIDDEN[0], '--runtime=nvidia', visible]);
});

test("Docker is also told of a GPU's device files, whose number is not its index", () => {
  const information = (uuid: string, minor: number) =>
    `Model: \t\t H100\nGPU UUID: \t ${uuid}\nDevice Minor: \t ${minor}\n`;
  const host = hostWith('/dev/nvidia1 /dev/nvidia3 /dev/nvidiactl /dev/nvidia-uvm', {
    '/proc/driver/nvidia/gpus/0000:07:00.0/information': information('GPU-other', 1),
    '/proc/driver/nvidia/gpus/a0d1:00:00.0/information': information('GPU-a', 3),
  });
  expect(chipAccess(DOCKER, gpus.slice(0, 1), host).flags.filter((flag) => flag.startsWith('--device'))).toEqual([
    '--device=/dev/nvidia3',
    '--device=/dev/nvidiactl',
    '--device=/dev/nvidia-uvm',
  ]);
  expect(chipAccess(DOCKER, [], host).flags).toEqual(HIDDEN);
});

test('only a pod with a TPU gets the device files', () => {
  const host = hostWith('dev/vfio/0 dev/vfio/vfio');
  expect(chipAccess(PODMAN, [{ ...chip, vendor: 'tpu' }], host).flags).toEqual([
    '--device=/dev/vfio/0',
    '--device=/dev/vfio/vfio',
    ...HIDDEN,
  ]);
  expect(chipAccess(PODMAN, [], host).flags).toEqual(HIDDEN);
});

test.each(['ascend', 'nvidia', 'tpu'] as const)('a pod with %s chips gets the RDMA devices', (vendor) => {
  const files = ['issm0', 'rdma_cm', 'umad0', 'uverbs0', 'uverbs1'].map((name) => `/dev/infiniband/${name}`);
  const host = hostWith(`${files.join(' ')} /dev/infiniband/by-ibdev/uverbs-mlx5_0`);
  const given = chipAccess(DOCKER, [{ ...chip, vendor }], host).flags.filter((flag) => flag.includes('infiniband'));
  expect(given).toEqual(files.map((file) => `--device=${file}`));
  expect(chipAccess(DOCKER, [], host).flags).toEqual(HIDDEN);
});

test.each([
  ['a whole machine', '000001ffffffffff', '         0          0 4294967295\n', undefined],
  ['a host without CAP_SYS_RESOURCE', '000001fffeffffff', '0 0 4294967295\n', readHardLimit('locked memory')],
  ['a host in a user namespace', '000001ffffffffff', '0 100000 65536\n', readHardLimit('locked memory')],
])('locked memory is lifted as far as %s allows', (_host, capabilities, map, most) => {
  const status = `CapEff:\t0000000000000000\nCapBnd:\t${capabilities}\n`;
  expect(lockableBytes('docker', hostWith('', { '/proc/self/status': status, '/proc/self/uid_map': map }))).toBe(most);
});
