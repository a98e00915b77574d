import { expect, test } from 'vitest';
import { CliCommand } from '../cli-command.ts';
import { addCommands } from './index.ts';

async function commandsFor(word?: string) {
  const program = new CliCommand('muster');
  await addCommands(program, word);
  return new Map(program.commands.map((command) => [command.name(), command.helpInformation()]));
}

test('a command is the same when it is loaded alone as among all the others', async () => {
  const all = await commandsFor();
  expect([...all.keys()]).toEqual(expect.arrayContaining(['install', 'drain', 'completion']));
  for (const [name, help] of all) expect((await commandsFor(name)).get(name), name).toBe(help);
});

test('a command loads no other, and an unknown word loads all, to suggest one', async () => {
  expect([...(await commandsFor('get')).keys()]).toEqual(['get']);
  for (const word of ['gte', 'constructor']) expect(await commandsFor(word)).toEqual(await commandsFor());
});
