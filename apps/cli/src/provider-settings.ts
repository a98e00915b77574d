import { dirname, resolve } from 'node:path';
import { parse, type ProviderSettings, providerSettingsSchema } from '@muster/model';
import { readFileAs } from './read-text.ts';

/** Paths in the file are relative to it. */
export async function readProviderSettings(file: string): Promise<ProviderSettings> {
  const yaml = await import('yaml');
  const settings = await readFileAs(file, (text) => parse(providerSettingsSchema, yaml.parse(text)));
  for (const key of ['credentialsFile', 'accessTokenFile'] as const)
    if (settings.gcp?.[key] !== undefined) settings.gcp[key] = resolve(dirname(file), settings.gcp[key]);
  const ssh = settings.gcp?.ssh;
  if (ssh?.keyFile !== undefined) ssh.keyFile = resolve(dirname(file), ssh.keyFile);
  return settings;
}
