// Preloaded into a server. On SIGUSR2 it starts to measure its event loop's delay, and on the next it writes the result.
const { renameSync, writeFileSync } = require('node:fs');
const { monitorEventLoopDelay } = require('node:perf_hooks');

const RESOLUTION_MS = 5;
let delays;

process.on('SIGUSR2', () => {
  if (!delays) return void (delays = monitorEventLoopDelay({ resolution: RESOLUTION_MS })).enable();
  delays.disable();
  // Each sample is the time between two ticks of a timer, and so includes its period.
  const p99Ms = delays.percentile(99) / 1e6 - RESOLUTION_MS;
  const file = process.env.LOOP_DELAY_FILE;
  writeFileSync(`${file}.new`, JSON.stringify({ p99Ms }));
  renameSync(`${file}.new`, file);
  delays = undefined;
});
