// What gives a container its chips, and the network between them.
import type { ContainerOrder } from '@muster/model';
import { DEVICE_FILES } from '../device-files.ts';
import { ascendAccess } from './ascend.ts';
import { takesGpusFlag } from './docker-version.ts';
import type { ContainerEngine } from './engine.ts';
import { HostFiles } from './host-files.ts';

export interface ChipAccess {
  flags: string[];
  /** Each is mounted read-only at its own path. */
  driverFiles: string[];
  libraryFolders: string[];
}

type Engine = Pick<ContainerEngine, 'name' | 'version'>;

/** Each keeps the host's owner and mode, so those that manage the fabric stay root's. */
const INFINIBAND = /^infiniband\//;

export function chipAccess(engine: Engine, all: ContainerOrder['chips'], host = new HostFiles()): ChipAccess {
  const chips = (vendor: string): typeof all => all.filter((chip) => chip.vendor === vendor && !chip.simulated);
  const npus = chips('ascend').map(({ physicalId, logicId }) => physicalId ?? logicId);
  const gpus = chips('nvidia').map(({ uuid, logicId }) => uuid ?? String(logicId));
  const ascend = npus.length > 0 ? ascendAccess(npus, host) : { devices: [], driverFiles: [], libraryFolders: [] };
  const devices = [
    ...ascend.devices,
    // libtpu is given the whole host's, and TPU_VISIBLE_CHIPS confines it as it does a plain process.
    ...(chips('tpu').length > 0 ? host.devices(DEVICE_FILES.tpu) : []),
    ...(engine.name === 'podman' ? gpus.map((gpu) => `nvidia.com/gpu=${gpu}`) : gpuFiles(gpus, host)),
    ...(all.length > 0 ? host.devices(INFINIBAND) : []),
  ];
  const flags = [
    ...devices.map((device) => `--device=${device}`),
    // Vendors' images ask their runtimes for every chip of the host.
    '--env=ASCEND_VISIBLE_DEVICES=',
    ...(engine.name === 'docker' && gpus.length > 0
      ? [
          takesGpusFlag(engine.version) ? `--gpus="device=${gpus.join()}"` : '--runtime=nvidia',
          `--env=NVIDIA_VISIBLE_DEVICES=${gpus.join()}`,
        ]
      : ['--env=NVIDIA_VISIBLE_DEVICES=void']),
  ];
  return { flags, driverFiles: ascend.driverFiles, libraryFolders: ascend.libraryFolders };
}

/** NVIDIA's hook grants these without Docker's knowledge, and a reload of systemd then closes any that Docker was not told of. */
function gpuFiles(uuids: string[], host: HostFiles): string[] {
  if (uuids.length === 0) return [];
  const own = host.existing(['/proc/driver/nvidia/gpus/*']).flatMap((folder) => {
    const text = host.read(`${folder}/information`);
    const [, uuid = '', minor] = /^GPU UUID:\s*(\S+).*^Device Minor:\s*(\d+)/ms.exec(text) ?? [];
    return uuids.includes(uuid) ? [`/dev/nvidia${minor}`] : [];
  });
  return host.existing([...own, '/dev/nvidiactl', '/dev/nvidia-uvm', '/dev/nvidia-uvm-tools']);
}

/** Puts first the folders that a search path lacks, as a toolkit's own may hold stubs of the driver. */
export function withFolders(searchPath: string | undefined, folders: string[]): string {
  const own = searchPath ? searchPath.split(':') : [];
  return [...folders.filter((folder) => !own.includes(folder)), ...own].join(':');
}
