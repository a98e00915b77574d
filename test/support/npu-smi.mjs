// A stand-in for Ascend's `npu-smi`, which lets an agent run its real probe without the hardware.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { replaceFile } from './cluster.mjs';

const SCRIPT = `#!/bin/sh
here=\${0%/*}
[ "$*" = info ] || exit 1
while [ -e "$here/hang" ]; do echo $$ >>"$here/hung"; sleep 0.1; done
exec cat "$here/table"
`;

const HCCN_TOOL = `#!/bin/sh
printf 'link status: UP\\nnet health status: Success\\nipaddr:127.1.0.%s\\n' "$2"
`;

/** What `npu-smi info` would print for eight healthy cards. */
export function healthyTable() {
  const widths = [22, 14, 40];
  const rule = (fill) => `+${widths.map((width) => fill.repeat(width + 2)).join('+')}+`;
  const row = (...cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |`;
  const cards = Array.from({ length: 8 }, (_, card) => [
    row(`${card}     910B3`, 'OK', '90.0        40'),
    row('0', `0000:0${card}:00.0`, '0           3000 / 65536'),
    rule('='),
  ]);
  const heading = [
    row('NPU   Name', 'Health', 'Power(W)    Temp(C)'),
    row('Chip', 'Bus-Id', 'AICore(%)   HBM-Usage(MB)'),
  ];
  return [rule('-'), ...heading, rule('='), ...cards.flat(), ''].join('\n');
}

/** The table with the health of its nth chip changed from OK, and every column where it was. */
export function withCritical(table, chip) {
  let row = 0;
  return table.replaceAll('| OK      ', (cell) => (row++ === chip ? '| Critical' : cell));
}

/** Adds a host whose agent finds the stand-in on PATH, and returns the stand-in's controls. */
export async function addAscendHost(
  cluster,
  name,
  { table = healthyTable(), args = [], env = {}, hasLinks = false } = {},
) {
  const folder = join(cluster.dir, `${name}-bin`);
  const npuSmi = {
    table,
    prints: (text) => replaceFile(join(folder, 'table'), text),
    hang: () => writeFileSync(join(folder, 'hang'), ''),
    resume: () => rmSync(join(folder, 'hang')),
    /** The pid of each call that has hung, oldest first. */
    hungPids: () => [...new Set(readFileSync(join(folder, 'hung'), 'utf8').trim().split('\n'))].map(Number),
  };
  mkdirSync(folder);
  writeFileSync(join(folder, 'npu-smi'), SCRIPT, { mode: 0o755 });
  if (hasLinks) writeFileSync(join(folder, 'hccn_tool'), HCCN_TOOL, { mode: 0o755 });
  npuSmi.prints(table);
  await cluster.addHost(name, { args, env: { ...env, PATH: folder + delimiter + process.env.PATH } });
  return npuSmi;
}
