// As much of a container registry as a pull needs, on loopback, with one image under any name.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

const OCI = 'application/vnd.oci.image';

/** `layer` is a tar file's bytes. Until `open` is set, it has no image. */
export async function startRegistry(layer, imageConfig) {
  const blobs = new Map();
  const describe = (mediaType, bytes) => {
    const digest = `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
    blobs.set(digest, bytes);
    return { mediaType, digest, size: bytes.length };
  };
  const layers = [describe(`${OCI}.layer.v1.tar`, layer)];
  const rootfs = { type: 'layers', diff_ids: [layers[0].digest] };
  const architecture = process.arch === 'x64' ? 'amd64' : process.arch;
  const config = Buffer.from(JSON.stringify({ architecture, os: 'linux', config: imageConfig, rootfs }));
  const manifest = JSON.stringify({ schemaVersion: 2, config: describe(`${OCI}.config.v1+json`, config), layers });

  const server = createServer(({ url, method }, response) => {
    const [, kind, name] = /\/(manifests|blobs)\/(.+)$/.exec(url) ?? [];
    if (kind !== 'manifests') return response.end(blobs.get(name));
    // Docker sends a HEAD first.
    if (method === 'GET') registry.asked += 1;
    if (registry.open) return response.setHeader('content-type', `${OCI}.manifest.v1+json`).end(manifest);
    response.writeHead(404, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ errors: [{ code: 'MANIFEST_UNKNOWN', message: 'manifest unknown' }] }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const registry = { port: server.address().port, open: false, asked: 0, close: () => server.close() };
  return registry;
}
