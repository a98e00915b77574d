// Loaded into a program under test. On SIGUSR2 it collects its garbage and writes down the bytes that are left.
const { writeFileSync } = require('node:fs');

process.on('SIGUSR2', () => {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  writeFileSync(`${process.env.SOAK_WEIGHTS}/${process.pid}`, String(heapUsed + external));
});
