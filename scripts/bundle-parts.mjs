// Makes one script of which Node compiles only what a command uses: compiling all of it takes longer than most commands.
import { basename } from 'node:path';
import { deflateSync } from 'node:zlib';
import { build, transform } from 'esbuild';

/** The script's own code. `parts` are deflated CommonJS modules, by the names with which they require each other. */
function start(parts, main) {
  const { compileFunction } = require('node:vm');
  const { inflateSync } = require('node:zlib');
  const modules = {};
  function load(name) {
    if (!Object.hasOwn(parts, name)) return require(name);
    if (!modules[name]) {
      modules[name] = { exports: {} };
      const source = inflateSync(Buffer.from(parts[name], 'base64')).toString();
      const run = compileFunction(source, ['module', 'require', '__filename', '__dirname'], { filename: name });
      run(modules[name], load, __filename, __dirname);
    }
    return modules[name].exports;
  }
  load(main);
}

/** Bundles one entry point with esbuild's `options`, split at each `import()`, and resolves to the script's text. */
export async function bundleInParts(entryPoint, options) {
  // esbuild splits only ES modules, and Node 20 can load those only from files.
  const { outputFiles, metafile } = await build({
    ...options,
    entryPoints: [entryPoint],
    format: 'esm',
    splitting: true,
    outdir: '.',
    metafile: true,
    write: false,
  });
  const { platform, target, minifyWhitespace } = options;
  const asCommonJs = { platform, target, minifyWhitespace, format: 'cjs', supported: { 'dynamic-import': false } };
  const parts = await Promise.all(
    outputFiles.map(async ({ path, text }) => {
      const name = basename(path);
      const { code } = await transform(text, asCommonJs);
      // A part whose entry is CommonJS has only a default export, where its importers expect the names too.
      const isCommonJs = metafile.inputs[metafile.outputs[name].entryPoint]?.format === 'cjs';
      const source = `"use strict";${code}${isCommonJs ? 'module.exports=module.exports.default' : ''}`;
      return [`./${name}`, deflateSync(source).toString('base64')];
    }),
  );
  const [main] = Object.entries(metafile.outputs).find(([, output]) => output.entryPoint === entryPoint);
  return `(${start.toString()})(${JSON.stringify(Object.fromEntries(parts), null, 1)}, './${main}');\n`;
}
