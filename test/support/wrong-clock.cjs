// Preloaded into a program, this puts its wall clock off by the milliseconds in the file $MUSTER_TEST_CLOCK, as they change.
const { readFileSync } = require('node:fs');

const errorMs = () => Number(readFileSync(process.env.MUSTER_TEST_CLOCK, 'utf8'));
const trueNow = Date.now;
Date.now = () => trueNow() + errorMs();
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + errorMs() });
