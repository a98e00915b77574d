// A gang's list of peers and its rank table, where they outgrow a ConfigMap. Each node's agent then writes them for its pods.
import { brotliCompressSync, constants } from 'node:zlib';
import type { V1Pod } from '@kubernetes/client-node';
import { GANG_FILES, type GangFile, type GangVolume, MIB } from '@muster/model';
import { waitingContainer } from './pod-inputs.ts';

const WAITER = 'muster-files';
/** A pod's volumes cannot change, and its job's files grow a little as ranks move to hosts with longer names. */
const LARGE_BYTES = 0.7 * MIB;
const PACKING = { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } };

/** With room for the other entries. */
export function fitsConfigMap(text: string): boolean {
  return text.length < 0.85 * MIB;
}

export class LargeFiles {
  readonly #byJob = new Map<string, Map<GangVolume, { text: string; file: GangFile }>>();

  /** `whole` is the file as it will be once every rank is in it. Returns whether the job's pods must be told. */
  update(jobId: string, volume: GangVolume, text: string, whole = text): boolean {
    const files = this.#byJob.get(jobId) ?? new Map<GangVolume, { text: string; file: GangFile }>();
    const known = files.get(volume);
    if (known ? known.text === text : whole.length < LARGE_BYTES) return false;
    const packed = brotliCompressSync(text, PACKING).toString('base64');
    this.#byJob.set(jobId, files.set(volume, { text, file: { volume, packed } }));
    return true;
  }

  forget(jobId: string): void {
    this.#byJob.delete(jobId);
  }

  of(jobId: string): GangFile[] {
    return [...(this.#byJob.get(jobId)?.values() ?? [])].map(({ file }) => file);
  }

  /** Those for which the object was made to wait. */
  awaitedBy(jobId: string, { spec }: V1Pod): GangFile[] {
    const mounts = spec?.initContainers?.find(({ name }) => name === WAITER)?.volumeMounts ?? [];
    return this.of(jobId).filter(({ volume }) => mounts.some(({ name }) => name === volume));
  }
}

/** The program finds them where it would find the ConfigMaps, and starts only once they are there. */
export function withLargeFiles(pod: V1Pod, files: readonly GangFile[]): V1Pod {
  const { spec } = pod;
  const main = spec?.containers[0];
  if (!main || files.length === 0) return pod;
  const volumeMounts = files.map(({ volume }) => ({ name: volume, mountPath: `/run/muster/${volume}` }));
  const paths = files.map(({ volume }) => `/run/muster/${volume}/${GANG_FILES[volume]}`);
  const isLarge = (name: string): boolean => files.some(({ volume }) => volume === name);
  const initContainers = [{ ...waitingContainer(WAITER, main, paths), volumeMounts }, ...(spec.initContainers ?? [])];
  const volumes = spec.volumes?.map((volume) => (isLarge(volume.name) ? { name: volume.name, emptyDir: {} } : volume));
  return { ...pod, spec: { ...spec, initContainers, volumes } };
}
