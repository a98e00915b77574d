import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { afterAll, expect, it } from 'vitest';
import { acceptSettings } from './settings.ts';

const dir = mkdtempSync(join(tmpdir(), 'muster-test-'));
const file = join(dir, 'muster.yaml');
afterAll(() => rmSync(dir, { recursive: true }));

async function settle({ flags = [], env = {}, config }: { flags?: string[]; env?: object; config?: string }) {
  const program = new Command().option('--plain').option('--other <x>');
  const command = program.command('serve').action(() => {});
  acceptSettings(command, ['plain'], { ...env, ...(config !== undefined && { MUSTER_CONFIG: file }) });
  command
    .requiredOption('--data-dir <dir>')
    .option('--port <n>', '', Number, 1)
    .option('--no-prefer')
    .option('--label <pair...>')
    .addOption(new Option('--mode <mode>').choices(['fast', 'safe']));
  if (config !== undefined) writeFileSync(file, config);
  await program.parseAsync(['serve', ...flags], { from: 'user' });
  return command.optsWithGlobals();
}

it('ranks a flag over a variable over the file over the default', async () => {
  const [config, env] = ['data-dir: /d\nport: 2', { MUSTER_PORT: '3' }];
  expect(await settle({ config, env, flags: ['--port', '4'] })).toMatchObject({ port: 4 });
  expect(await settle({ config, env })).toMatchObject({ port: 3 });
  expect(await settle({ config, env: { MUSTER_PORT: '' } })).toMatchObject({ port: 2 });
  expect(await settle({ config: '# nothing yet', env: { MUSTER_DATA_DIR: '/d' } })).toMatchObject({ port: 1 });
});

it('reads switches, lists and inherited options from variables', async () => {
  const env = { MUSTER_DATA_DIR: 'd', MUSTER_PREFER: 'false', MUSTER_PLAIN: '0', MUSTER_LABEL: 'a=1,b=2' };
  expect(await settle({ env: { ...env, MUSTER_OTHER: 'x' } })).toEqual({
    dataDir: 'd',
    port: 1,
    prefer: false,
    plain: false,
    label: ['a=1', 'b=2'],
  });
});

it('reads a file saved on Windows, with paths that start at the file', async () => {
  const config = '\uFEFFdataDir: data\r\nplain: yes\r\nmode:\r\nlabel:\r\n  rack: 012\r\n';
  expect(await settle({ config })).toMatchObject({ dataDir: join(dir, 'data'), plain: true, label: ['rack=012'] });
});

it.each([
  [{}, "'--data-dir <dir>' not specified; give it as a flag, as MUSTER_DATA_DIR"],
  [{ env: { MUSTER_MODE: 'slow' } }, 'MUSTER_MODE is invalid: Allowed choices are fast, safe'],
  [{ env: { MUSTER_CONFIG: join(dir, 'none') } }, 'cannot read the config file'],
  [{ config: 'prot: 2' }, 'there is no setting "prot"; the settings are data-dir, port'],
  [{ config: 'plain: maybe' }, 'plain is invalid: must be true or false'],
  [{ config: 'data-dir: [a, b]' }, 'takes one value'],
  [{ config: 'port: [[1]]' }, 'port must be a value'],
  [{ config: 'port=2' }, 'must map the names of flags to values'],
  [{ config: 'port: 1\nport: 2' }, 'unique'],
])('refuses %j, and says where', async (sources, message) => {
  await expect(settle(sources)).rejects.toThrow(message);
});
