import { Client } from '@muster/client';
import { DEFAULT_NAMESPACE, DEFAULT_URL, MusterError, shellQuote, splitToken } from '@muster/model';
import { readCaFile } from '@muster/service/trust';
import type { Command } from 'commander';
import * as z from 'zod';
import { type Context, findContext, loadContexts } from './contexts.ts';

export interface GlobalOptions {
  namespace?: string;
  context?: string;
  allowPlainHttp?: boolean;
}

export interface Connection {
  client: Client;
  namespace: string;
  /** Only what -n says, for a command that otherwise covers every namespace. */
  givenNamespace: string | undefined;
}

/** The coordinator and the namespace that the command line, the environment or the current context names. */
export function connect(command: Command): Connection {
  const options = command.optsWithGlobals<GlobalOptions>();
  const context = chooseContext(options.context);
  if (!context) {
    throw new MusterError(
      'unauthorized',
      `MUSTER_TOKEN is not set; set it to the contents of admin.token in the coordinator's data folder, or run "muster login"`,
    );
  }
  const { url, token, ca, ...defaults } = context;
  const byVariable = z.stringbool().safeParse(variable('MUSTER_ALLOW_PLAIN_HTTP')).data;
  const allowPlainHttp = options.allowPlainHttp ?? (byVariable || defaults.allowPlainHttp);
  return {
    client: new Client({ url, token, ca, allowPlainHttp }),
    namespace: options.namespace ?? defaults.namespace ?? DEFAULT_NAMESPACE,
    givenNamespace: options.namespace,
  };
}

/** Undefined too when there is no coordinator to use, which `connect` reports. */
export function contextNamespace(command: Command): string | undefined {
  return chooseContext(command.optsWithGlobals<GlobalOptions>().context)?.namespace;
}

export function caOf(file = variable('MUSTER_CA_FILE')): string | undefined {
  return file === undefined ? undefined : readCaFile(file);
}

function chooseContext(name = variable('MUSTER_CONTEXT')): Omit<Context, 'name'> | undefined {
  if (name !== undefined) return findContext(loadContexts(), name);
  const [url, token] = [variable('MUSTER_URL'), variable('MUSTER_TOKEN')];
  if (token !== undefined) {
    const speaksTls = splitToken(token).caFingerprint !== undefined;
    return { url: url ?? DEFAULT_URL.replace('http', speaksTls ? 'https' : 'http'), token, ca: caOf() };
  }
  // A saved token goes only to the address that it was saved with.
  const { contexts, current } = loadContexts();
  const candidates = contexts.filter((context) => (url ?? context.url) === context.url);
  return candidates.find((each) => each.name === current) ?? (url === undefined ? undefined : candidates[0]);
}

function variable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

/** The shell lines that point later commands at a coordinator. They name the token's file, never the token. */
export function exportLines({ url, adminTokenFile }: { url: string; adminTokenFile: string }): string[] {
  return [`export MUSTER_URL=${shellWord(url)}`, `export MUSTER_TOKEN=$(cat ${shellWord(adminTokenFile)})`];
}

export function shellWord(text: string): string {
  return /^[-\w./:]+$/.test(text) ? text : shellQuote(text);
}
