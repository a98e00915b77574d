// What a container needs of an Ascend host, as Ascend Docker Runtime gives it. That goes by the chip's name and by how it was
// installed. Each family's driver makes files of its own, so here the files tell which it is.
import { join } from 'node:path';
import { DEVICE_FILES, UNIFIED_BUS_FILES } from '../device-files.ts';
import type { HostFiles } from './host-files.ts';

export interface AscendAccess {
  /** A path, or the host's and the container's with a colon between. */
  devices: string[];
  /** Each is mounted read-only at its own path. */
  driverFiles: string[];
  libraryFolders: string[];
}

const INSTALL_INFO = '/etc/ascend_install.info';
const SYSTEM_LIBRARIES = '/usr/lib64';
const CHIP = /^\/dev\/davinci\d+$/;
const IMAGE_DECODER = /^dvpp_cmdlist$/;
const MANAGER = '/dev/davinci_manager';
/** A 310B keeps a second manager for containers, which see it under the usual name. */
const CONTAINERS_MANAGER = '/dev/davinci_manager_docker';

const COMMON_FILES = [
  '/usr/local/dcmi',
  '/usr/local/bin/npu-smi',
  '/usr/local/sbin/npu-smi',
  INSTALL_INFO,
  '/etc/hccn.conf',
  '/etc/hccl_rootinfo.json',
  '/etc/hdcBasic.cfg',
  '/etc/sys_version.conf',
  '/var/queue_schedule',
  // The driver of an Atlas 500.
  '/home/data/miniD/driver/lib64',
];

/** A board, such as a 310B, whose chip also runs Linux. Elsewhere these names are other things, or the image's own libraries. */
const BOARD = {
  signs: ['/dev/svm0', '/dev/ts_aisle', CONTAINERS_MANAGER],
  devices: [
    /^(upgrade|sys|log_drv|vdec|venc|vpc|pngd|acodec|ai|ao|vo|hdmi)$/,
    // The Atlas 200I SoC A1, for which Huawei has the user pass these.
    /^(xsmem_dev|event_sched|spi_smbus|user_config|memory_bandwidth)$/,
  ],
  files: [
    '/var/slogd',
    '/var/dmp_daemon',
    '/var/log/npu/conf/slog/slog.conf',
    '/etc/ld.so.conf.d/mind_so.conf',
    ...['aicpu_kernels', 'libaicpu_*', 'libadump.so', 'libtsd_eventclient.so', 'libdcmi.so', 'libdrvdsmi.so']
      .concat('libmmpa.so', 'libmpi_dvpp_adapter.so', 'libstackcore.so', 'libsemanage.so.2')
      .map((name) => join(SYSTEM_LIBRARIES, name)),
    ...[SYSTEM_LIBRARIES, '/usr/lib/aarch64-linux-gnu'].flatMap((folder) =>
      ['libcrypto.so.1.1', 'libyaml-0.so.2'].map((name) => join(folder, name)),
    ),
  ],
};

/** The 950's interconnect. */
const UNIFIED_BUS = {
  signs: ['/sys/class/unified_bus', '/dev/uburma', '/dev/ummu'],
  files: [
    ...['libummu*', 'liburma*', 'urma', 'libnl*'].map((name) => join(SYSTEM_LIBRARIES, name)),
    ...['admin', 'perftest', 'ping'].map((tool) => `/usr/bin/urma_${tool}`),
  ],
};

export function ascendAccess(physicalIds: number[], host: HostFiles): AscendAccess {
  const [isBoard, hasBus] = [BOARD, UNIFIED_BUS].map(({ signs }) => signs.some((path) => host.has(path)));
  const shared = host
    .devices(DEVICE_FILES.ascend, IMAGE_DECODER, UNIFIED_BUS_FILES, ...(isBoard ? BOARD.devices : []))
    .filter((file) => !CHIP.test(file));
  const installedIn = /^Driver_Install_Path_Param=(\/.*?)\s*$/m.exec(host.read(INSTALL_INFO))?.[1];
  const driver = join(installedIn ?? '/usr/local/Ascend', 'driver');
  const driverFiles = host.existing([
    driver,
    ...COMMON_FILES,
    ...(isBoard ? BOARD.files : []),
    ...(hasBus ? UNIFIED_BUS.files : []),
  ]);
  return {
    devices: [
      ...physicalIds.map((id) => `/dev/davinci${id}`),
      ...(host.has(CONTAINERS_MANAGER)
        ? [`${CONTAINERS_MANAGER}:${MANAGER}`, ...shared.filter((file) => file !== MANAGER)]
        : shared),
    ],
    driverFiles,
    libraryFolders: [
      // A board has its libraries in lib64 itself.
      ...host.existing(['common', 'driver', ...(isBoard ? [''] : [])].map((name) => join(driver, 'lib64', name))),
      // Otherwise it would only put the image's system libraries ahead of those that the image chose.
      ...(driverFiles.some((path) => path.startsWith(SYSTEM_LIBRARIES)) ? [SYSTEM_LIBRARIES] : []),
    ],
  };
}
