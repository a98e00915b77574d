import { open } from 'node:fs/promises';
import { MIB, routes, type Upload, type UploadName } from '@muster/model';
import { encodeSegment, type Endpoint } from './endpoint.ts';
import { request } from './request.ts';

/** Small enough to arrive within a request's time over a poor link. */
const PART_BYTES = MIB;
/** The coordinator reads the whole archive before it answers. */
const CHECK_WAIT_MS = 300_000;

export interface UploadOptions extends UploadName {
  /** A .tar.gz with that SHA-256. */
  file: string;
  onProgress?: (sentBytes: number, totalBytes: number) => void;
  signal?: AbortSignal;
}

export async function upload(endpoint: Endpoint, options: UploadOptions): Promise<void> {
  const { namespace, hash, file, onProgress, signal } = options;
  const path = routes.getUpload.path.replace(':namespace', encodeSegment(namespace)).replace(':hash', hash);
  let status = await request<Upload>(endpoint, { method: 'GET', path, signal });
  const handle = await open(file);
  try {
    const { size } = await handle.stat();
    while (!status.complete && status.sizeBytes < size) {
      const offset = status.sizeBytes;
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(PART_BYTES), 0, PART_BYTES, offset);
      const body = buffer.subarray(0, bytesRead);
      status = await request<Upload>(endpoint, { method: 'PUT', path, query: { offset }, body, signal });
      onProgress?.(status.sizeBytes, size);
    }
  } finally {
    await handle.close();
  }
  if (!status.complete) {
    await request(endpoint, { method: 'POST', path: `${path}/complete`, waitMs: CHECK_WAIT_MS, signal });
  }
}
