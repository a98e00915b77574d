// Where the API server is, and who Muster is there.
import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
// The package's index would also bring in megabytes of generated clients.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, MusterError } from '@muster/model';

import { parse } from 'yaml';
import * as z from 'zod';

export type Credentials = { kubeconfig: string } | 'in-cluster';

/** The library drops this field. */
const tokenFilesSchema = z.object({
  users: z
    .array(z.object({ name: z.string(), user: z.object({ tokenFile: z.string().nullish() }).nullish() }))
    .nullish(),
});
const pluginSchema = z.looseObject({
  apiVersion: z.string().optional(),
  command: z.string(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
});

/** Only what was asked for is read: no default file, variable or address is tried. */
export class Login {
  readonly server: string;
  #config = new KubeConfig();
  #tokenFile: string | undefined;

  constructor(credentials: Credentials) {
    if (credentials !== 'in-cluster') this.#load(credentials.kubeconfig);
    else if (process.env.KUBERNETES_SERVICE_HOST) this.#config.loadFromCluster();
    else throw new MusterError('invalid', '--in-cluster works only in a pod, and KUBERNETES_SERVICE_HOST is not set');
    this.server = this.#config.getCurrentCluster()?.server ?? '';
  }

  async requestOptions(): Promise<RequestOptions> {
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    if (this.#tokenFile === undefined) return options;
    const headers = { ...options.headers, Authorization: `Bearer ${readFileSync(this.#tokenFile, 'utf8').trim()}` };
    return { ...options, headers };
  }

  /** The library keeps a token until it expires, though the server has refused it. */
  forgetToken(): void {
    const { clusters, contexts, users, currentContext } = this.#config;
    this.#config = new KubeConfig();
    this.#config.loadFromOptions({ clusters, contexts, users, currentContext });
  }

  #load(path: string): void {
    try {
      this.#config.loadFromFile(path);
      this.#completeUser(path);
    } catch (cause) {
      // A YAML error goes on to quote the file, and with it the token.
      const [summary] =
        cause instanceof TypeError ? ['it is empty, or not a kubeconfig'] : messageOf(cause).split('\n');
      throw new MusterError('invalid', `cannot read the kubeconfig ${path}: ${summary}`);
    }
    if (!this.#config.getCurrentContext() || !this.#config.getCurrentCluster())
      throw new MusterError('invalid', `the kubeconfig ${path} has no current-context with a cluster`);
  }

  /** As kubectl reads it: paths start from the file's folder, and a plugin is told which version to speak. */
  #completeUser(path: string): void {
    const user = this.#config.getCurrentContext() ? this.#config.getCurrentUser() : null;
    if (!user) return;
    const { users } = tokenFilesSchema.parse(parse(readFileSync(path, 'utf8')));
    const tokenFile = users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    if (tokenFile) {
      this.#tokenFile = resolve(dirname(path), tokenFile);
      readFileSync(this.#tokenFile);
    }
    const plugin = pluginSchema.safeParse(user.exec).data;
    if (!plugin) return;
    const { apiVersion, command, env } = plugin;
    const info = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec: { interactive: false } });
    const exec = {
      ...plugin,
      command: command.includes('/') ? resolve(dirname(path), command) : command,
      env: [...(env ?? []), { name: 'KUBERNETES_EXEC_INFO', value: info }],
    };
    this.#config.users = [{ ...user, exec }];
  }
}
