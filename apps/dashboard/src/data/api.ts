// Calls to the coordinator. Only the types of its routes are imported, so the page carries no schemas.
import type { Job, Pod, routes } from '@muster/model';
import type * as z from 'zod';
import { Shared } from './shared.ts';

type Declared = typeof routes;
type Calls = {
  [Name in keyof Declared as `${Declared[Name]['method']} ${Declared[Name]['path']}`]: {
    body: Declared[Name] extends { body: infer Body } ? z.input<Body> : never;
    response: z.output<Declared[Name]['response']>;
  };
} & {
  'DELETE /api/v1/namespaces/:namespace/jobs/:name': { body: never; response: Job };
  'GET /api/v1/pods': { body: never; response: { items: Pod[] } };
};
export type Call = keyof Calls;
export type Answer<C extends Call> = Calls[C]['response'];
export type Query = Record<string, string | number | boolean | undefined>;

export interface Input<C extends Call> {
  params?: Record<string, string>;
  query?: Query;
  body?: Calls[C]['body'];
}

const TIMEOUT_MS = 15_000;

/** Null when signed out, and undefined until that is known. */
export const user = new Shared<Answer<'GET /api/v1/whoami'> | null | undefined>(undefined);

export async function call<C extends Call>(
  route: C,
  { params = {}, query = {}, body }: Input<C> = {},
): Promise<Answer<C>> {
  const [method, pattern = ''] = route.split(' ');
  const path = pattern.replaceAll(/:(\w+)/g, (_match, name: string) => encodeURIComponent(params[name] ?? ''));
  const response = await fetch(path + searchOf(query), {
    method,
    body: body === undefined ? null : JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((cause: unknown) => {
    throw new Error('the coordinator does not answer', { cause });
  });
  if (response.ok) return (await response.json()) as Answer<C>;
  if (response.status === 401) user.set(null);
  // A proxy's error is not JSON.
  const refusal = (await response.json().catch(() => ({}))) as { message?: string };
  throw new Error(refusal.message ?? `the coordinator answered ${response.status}`);
}

export function searchOf(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === '' ? [] : [[name, String(value)]],
  );
  return pairs.length === 0 ? '' : `?${new URLSearchParams(pairs).toString()}`;
}
