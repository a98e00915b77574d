import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { ChipFacts } from '@muster/model';

/** Under /dev: each chip's own file, and those that every program of that vendor opens. */
const DEVICE_FILES: Record<ChipFacts['vendor'], RegExp> = {
  ascend: /^(davinci\d+|davinci_manager|devmm_svm|hisi_hdc)$/,
  tpu: /^(accel\d+|vfio\/(\d+|vfio))$/,
  nvidia: /^(nvidia\d+|nvidiactl|nvidia-uvm)$/,
};

export function deviceFilesOf(vendor: ChipFacts['vendor'], root: string): string[] {
  return allDeviceFiles(root, [DEVICE_FILES[vendor]]);
}

export function allDeviceFiles(root: string, patterns = Object.values(DEVICE_FILES)): string[] {
  const dev = join(root, 'dev');
  const namesIn = (folder: string): string[] =>
    existsSync(join(dev, folder)) ? readdirSync(join(dev, folder)).map((name) => join(folder, name)) : [];
  return [...namesIn(''), ...namesIn('vfio')]
    .filter((name) => patterns.some((pattern) => pattern.test(name)))
    .map((name) => join(dev, name));
}
