import { fileURLToPath } from 'node:url';

const LOADER = fileURLToPath(new URL('load-addon.cjs', import.meta.url));
/** Accelerators that their users try to load and work without. */
const OPTIONAL = /^(bufferutil|utf-8-validate|encoding|supports-color|@koromix\/.*)$|\.node$/;

/** An esbuild plugin for the single binaries, which can load nothing from node_modules. Adds to `used` what to embed. */
export function embedAddons({ arch, used }) {
  const load = (name) => {
    used.add(name);
    return `require(${JSON.stringify(LOADER)})('${name}')`;
  };
  const standIns = {
    // better-sqlite3 finds its addon through this package.
    bindings: () => `module.exports = () => ${load('sqlite')}`,
    [`@koromix/koffi-linux-${arch}`]: () => `module.exports = ${load('koffi')}`,
  };
  return {
    name: 'embed-addons',
    setup(build) {
      // Its ES module reads import.meta, which a CommonJS bundle lacks.
      build.onResolve({ filter: /^koffi$/ }, ({ path, kind, resolveDir }) =>
        kind === 'require-call' ? null : build.resolve(path, { kind: 'require-call', resolveDir }),
      );
      build.onResolve({ filter: RegExp(`^bindings$|${OPTIONAL.source}`) }, ({ path }) => ({
        path,
        namespace: 'addon',
      }));
      build.onLoad({ filter: /./, namespace: 'addon' }, ({ path }) => ({
        contents: standIns[path]?.() ?? `throw new Error(${JSON.stringify(`${path} is not in this binary`)})`,
        resolveDir: '/',
      }));
    },
  };
}
