import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { Client } from '@muster/client';
import { DEFAULT_NAMESPACE, MusterError } from '@muster/model';
import { ask } from '../ask.ts';
import type { CliCommand } from '../cli-command.ts';
import { caOf, type GlobalOptions } from '../connect.ts';
import { type Context, findContext, loadContexts, saveContexts } from '../contexts.ts';
import { note, print } from '../output.ts';
import { type Columns, tableOf } from '../views/view.ts';

interface LoginOptions extends GlobalOptions {
  name?: string;
  tokenFile?: string;
  caFile?: string;
}

export function addLogin(program: CliCommand): void {
  program
    .command('login')
    .description("save a coordinator's address and a token as a context, and use it from now on")
    .argument('<url>')
    .option('--name <name>', "the context's name (default: the URL's host and port)")
    .option('--token-file <file>', 'where the token is (default: standard input)')
    .option('--ca-file <file>', 'the CA to trust, if the token names none and the system lacks it')
    .action((url: string, _options: unknown, command: CliCommand) => login(url, command.optsWithGlobals()));

  const context = program.command('context').description('choose among the coordinators that you have logged in to');
  context.command('list', { isDefault: true }).description('list the contexts').action(list);
  context.command('use').description('use this context from now on').argument('<name>').action(use);
  context.command('delete').description('forget a context and its token').argument('<name>').action(forget);
}

async function login(url: string, options: LoginOptions): Promise<void> {
  const { tokenFile, caFile, allowPlainHttp } = options;
  const token = (tokenFile === undefined ? await askForToken() : readFileSync(tokenFile, 'utf8')).trim();
  if (token === '') throw new MusterError('invalid', 'give the token on standard input, or with --token-file');
  const client = new Client({ url, token, allowPlainHttp, ca: caOf(caFile) });
  const { name: holder, role, namespaces } = await client.call('whoAmI');

  const { name = new URL(url).host, namespace = namespaces[0] } = options;
  const others = loadContexts().contexts.filter((each) => each.name !== name);
  const context = { name, url, token, ca: await client.ca(), namespace, allowPlainHttp };
  saveContexts({ current: name, contexts: [...others, context] });
  await print([`logged in to ${url} as ${holder} (${role}); context ${name} is in use`]);
  if (process.env.MUSTER_TOKEN) note('MUSTER_TOKEN is set, and wins over the context until you unset it');
}

async function askForToken(): Promise<string> {
  return process.stdin.isTTY ? ((await ask('Token: ', { hidden: true })) ?? '') : text(process.stdin);
}

async function list(): Promise<void> {
  const { current, contexts } = loadContexts();
  const columns: Columns<Context> = {
    NAME: ({ name }) => name,
    URL: ({ url }) => url,
    NAMESPACE: ({ namespace = DEFAULT_NAMESPACE }) => namespace,
    'IN USE': ({ name }) => (name === current ? 'yes' : ''),
  };
  return contexts.length === 0 ? note('no contexts; "muster login" saves one') : print(tableOf(columns, contexts));
}

function use(name: string): Promise<void> {
  const saved = loadContexts();
  saveContexts({ ...saved, current: findContext(saved, name).name });
  return print([`context ${name} is in use`]);
}

function forget(name: string): Promise<void> {
  const saved = loadContexts();
  const context = findContext(saved, name);
  const contexts = saved.contexts.filter((each) => each !== context);
  saveContexts({ current: saved.current === name ? undefined : saved.current, contexts });
  return print([`context ${name} deleted`]);
}
