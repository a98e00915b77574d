import * as z from 'zod';
import type { Access } from '../access.ts';
import { API_ROOT } from '../api.ts';

export const nothing = z.strictObject({});

/** One call of the API. The coordinator's handlers and the client both take their types from it. */
export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** With `:name` for each of `params`. */
  path: string;
  summary: string;
  /** Left out, it takes the admin role. A `namespace` in the path or the query must be one that the token reaches. */
  access?: Access;
  params: z.ZodObject;
  query: z.ZodObject;
  body?: z.ZodType;
  response: z.ZodType;
}

type Details = Omit<Route, 'method' | 'path' | 'params' | 'query'> & Partial<Pick<Route, 'params' | 'query'>>;
type NamesIn<Path> = Path extends `${string}:${infer Name}/${infer Rest}` ? Name | NamesIn<Rest> : never;
type Defaults<Path extends string> = {
  params: z.ZodObject<Record<NamesIn<`${Path}/`>, z.ZodString>>;
  query: typeof nothing;
};

/** `path` is within the API's root. By default its parameters may be any text, and it takes no query. */
export function route<Method extends Route['method'], Path extends string, Given extends Details>(
  method: Method,
  path: Path,
  details: Given,
): { method: Method; path: `${typeof API_ROOT}${Path}` } & Omit<Defaults<Path>, keyof Given> & Given {
  const names = path.match(/(?<=:)\w+/g) ?? [];
  const params = z.object(Object.fromEntries(names.map((name) => [name, z.string()]))) as Defaults<Path>['params'];
  return { method, path: `${API_ROOT}${path}`, params, query: nothing, ...details };
}
