import { chmod, chown, type FileHandle, lstat, rename } from 'node:fs/promises';
import { POD_VOLUME, UPLOAD_FOLDER, type UploadName } from '@muster/model';
import type { Archives } from '../uploads/archives.ts';
import { openWithin, pathOfHandle } from './within.ts';

/**
 * Unpacks an upload in the kubelet's folder of a pod, which no container sees and which goes with the pod, and then moves
 * it into the pod's volume. That one rename is all that the agent does where the pod can write, and it follows no link.
 */
export async function deliverUpload(
  archives: Archives,
  name: UploadName,
  to: { podFolder: FileHandle; owner: { uid: number; gid: number } },
  signal: AbortSignal,
): Promise<void> {
  const podFolder = pathOfHandle(to.podFolder);
  const volume = await openWithin(podFolder, `volumes/kubernetes.io~empty-dir/${POD_VOLUME}`);
  try {
    const target = `${pathOfHandle(volume)}/${UPLOAD_FOLDER}`;
    // An earlier agent got this far.
    if ((await lstat(target).catch(() => null))?.isDirectory()) return;
    const unpacked = await archives.unpack(name, to.owner, signal, podFolder);
    try {
      await chown(unpacked.folder, to.owner.uid, to.owner.gid);
      // The pod's other containers may be other users.
      await chmod(unpacked.folder, 0o755);
      await rename(unpacked.folder, target);
    } finally {
      await unpacked.discard();
    }
  } finally {
    await volume.close();
  }
}
