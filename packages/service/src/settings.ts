import { dirname, resolve } from 'node:path';
import { MusterError } from '@muster/model';
import type { Command, Option } from 'commander';
import * as z from 'zod';
import { readConfigFile } from './config-file.ts';
import { orInvalid } from './or-invalid.ts';

interface Setting {
  /** The flag without its dashes, or its `no-`. */
  readonly name: string;
  readonly option: Option;
  readonly owner: Command;
}

const HELP = `
Each option can also be a variable (--data-dir is MUSTER_DATA_DIR) or a line of the config file (data-dir: DIR).
A flag wins over a variable, and a variable over the file.`;

/**
 * Lets every option of a subcommand, those added later too, come from a `MUSTER_*` variable or a config file.
 * `inherited` names the options of its parent that count as its own.
 */
export function acceptSettings(command: Command, inherited: string[] = [], env = process.env): void {
  const { parent } = command;
  command.option('--config <file>', 'a YAML file of these options').addHelpText('after', HELP);

  // Commander would miss a required option before the other sources had been read.
  let required: Option[] = [];
  parent?.hook('preSubcommand', (_parent, chosen) => {
    required = chosen === command ? command.options.filter(({ mandatory }) => mandatory) : [];
    for (const option of required) option.makeOptionMandatory(false);
  });

  command.hook('preAction', async () => {
    for (const setting of settingsOf(command, inherited)) {
      const variable = variableOf(setting.name);
      const text = env[variable]?.trim();
      if (text) fill(setting, setting.option.variadic ? text.split(',') : [text], 'env', variable);
    }
    await applyConfigFile(command, inherited);

    const missing = required.find((option) => command.getOptionValue(option.attributeName()) === undefined);
    if (missing) {
      throw new MusterError(
        'invalid',
        `required option '${missing.flags}' not specified; give it as a flag, as ${variableOf(missing.name())} or in the config file`,
      );
    }
  });
}

function settingsOf(command: Command, inherited: string[]): Setting[] {
  const ownedBy = (owner: Command | null): Setting[] =>
    owner?.options.map((option) => ({ name: option.name().replace(/^no-/, ''), option, owner })) ?? [];
  return [...ownedBy(command), ...ownedBy(command.parent).filter(({ name }) => inherited.includes(name))];
}

function variableOf(name: string): string {
  return `MUSTER_${name.toUpperCase().replaceAll('-', '_')}`;
}

/** Fills the options that nothing else has given from the file that `--config` names, if any. */
export async function applyConfigFile(command: Command, inherited: string[] = []): Promise<void> {
  const { config: file } = command.opts<{ config?: string }>();
  if (file === undefined) return;
  const known = settingsOf(command, inherited).filter(({ name }) => name !== 'config');
  for (const [key, words] of await readConfigFile(file)) {
    const setting = known.find(({ name, option }) => key === name || key === option.attributeName());
    if (!setting) {
      const names = known.map(({ name }) => name).join(', ');
      throw new MusterError('invalid', `${file}: there is no setting "${key}"; the settings are ${names}`);
    }
    // A service's working folder is nobody's choice, so paths start at the file.
    const isPath = /<(file|dir)(\.\.\.)?>/.test(setting.option.flags);
    fill(setting, isPath ? words.map((word) => resolve(dirname(file), word)) : words, 'config', `${file}: ${key}`);
  }
}

/** Unless a source that ranks higher has given it. */
function fill({ option, owner }: Setting, words: string[], source: 'env' | 'config', origin: string): void {
  const key = option.attributeName();
  if (words.length === 0 || (owner.getOptionValueSource(key) ?? 'default') !== 'default') return;
  orInvalid(`${origin} is invalid`, () => owner.setOptionValueWithSource(key, valueOf(option, words), source));
}

function valueOf(option: Option, words: string[]): unknown {
  if (!option.required && !option.optional) {
    const { data } = z.stringbool().safeParse(words.join());
    if (data === undefined) throw new Error('must be true or false');
    return data;
  }
  const { parseArg, variadic } = option;
  if (parseArg) return words.reduce<unknown>((earlier, word) => parseArg(word, earlier), option.defaultValue);
  if (!variadic && words.length > 1) throw new Error('takes one value');
  return variadic ? words : words[0];
}
