import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { type ChipFacts, quietly } from '@muster/model';

/** Under /dev: each chip's own file, and those that every program of that vendor opens. */
export const DEVICE_FILES: Record<ChipFacts['vendor'], RegExp> = {
  ascend: /^(davinci\d+|davinci_manager|devmm_svm|hisi_hdc|svm0|ts_aisle)$/,
  tpu: /^(accel\d+|vfio\/(\d+|vfio))$/,
  nvidia: /^(nvidia\d+|nvidiactl|nvidia-uvm)$/,
};
/** What a program opens for InfiniBand or RoCE. The folder's other files manage the fabric, and are root's by design. */
const RDMA_FILES = /^infiniband\/(uverbs\d+|rdma_cm)$/;
/** The interconnect of the Ascend 950. */
export const UNIFIED_BUS_FILES = /^(ummu|uburma)\//;
const FOLDERS = ['', 'vfio', 'infiniband', 'ummu', 'uburma'];

/** The files without which no program can use the vendor's chips. */
export function deviceFilesOf(vendor: ChipFacts['vendor'], root: string): string[] {
  return allDeviceFiles(root, [DEVICE_FILES[vendor]]);
}

/** The files without which programs have only TCP between hosts. */
export function networkDeviceFiles(root: string): string[] {
  return allDeviceFiles(root, [RDMA_FILES, UNIFIED_BUS_FILES]);
}

export function allDeviceFiles(
  root: string,
  patterns = [...Object.values(DEVICE_FILES), RDMA_FILES, UNIFIED_BUS_FILES],
): string[] {
  const dev = join(root, 'dev');
  const namesIn = (folder: string): string[] =>
    (quietly(() => readdirSync(join(dev, folder), { withFileTypes: true })) ?? [])
      .filter((entry) => !entry.isDirectory())
      .map(({ name }) => join(folder, name));
  return FOLDERS.flatMap(namesIn)
    .filter((name) => patterns.some((pattern) => pattern.test(name)))
    .map((name) => join(dev, name));
}
