// Builds and steers dcmi.c, which lets an agent subscribe to fault events without the hardware.
import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './cluster.mjs';

const ASSERTIONS = { recovered: 0, raised: 1, once: 2 };

/** The library and its controls. An agent finds it through `env`. */
export function dcmiStandIn(cluster, name) {
  const folder = join(cluster.dir, `${name}-dcmi`);
  const path = (file) => join(folder, file);
  const pidsIn = (file) =>
    existsSync(path(file)) ? readFileSync(path(file), 'utf8').trim().split('\n').map(Number) : [];
  mkdirSync(folder);
  execFileSync('cc', ['-shared', '-fPIC', '-pthread', '-o', path('libdcmi.so'), join(ROOT, 'test/support/dcmi.c')]);
  execFileSync('mkfifo', [path('events')]);
  return {
    env: { LD_LIBRARY_PATH: folder, DCMI_STAND_IN: folder },
    /** Of every process that has loaded it, and that has subscribed; oldest first. */
    pids: () => pidsIn('pids'),
    subscribers: () => pidsIn('subscribers'),
    /** From now on it will `crash`, `block`, `refuse` to start, call chip 0 `critical`, be a `950`, `hang-chip` 1 or `lose-card` 2. */
    begin: (what) => writeFileSync(path(what), ''),
    end: (what) => rmSync(path(what)),
    emit(kind, logicId, code, { severity = 3, text = 'a made-up fault' } = {}) {
      const events = openSync(path('events'), 'r+');
      writeSync(events, `${logicId} ${code} ${severity} ${ASSERTIONS[kind]} ${text}\n`);
      closeSync(events);
    },
  };
}
