// Google's errors, sorted by code and reason first and by text second. Its message is always kept.
import { InfraError, NotFound, parseJson, QuotaExhausted, type Reach, type Refusal, Unavailable } from '@muster/model';
import * as z from 'zod';
import type { ComputeOperation, RpcStatus } from './wire.ts';

/** A create used an id that is taken, most likely by an earlier try of the same create. */
export class AlreadyExists extends InfraError {}
export class StaleToken extends InfraError {}
/** The project has not enabled this API, and so has nothing in it. */
export class ApiDisabled extends InfraError {}

const TRANSIENT_STATUSES = [408, 500, 502, 503, 504];
const GRPC = { resourceExhausted: 8, failedPrecondition: 9, passing: [4, 13, 14] };
const STOCK_OUT = /ZONE_RESOURCE_POOL_EXHAUSTED|does not have enough resources|no more capacity/;
/** What a zone does not offer this project. It is no mishap, and must not count against the group's other zones. */
const NOT_OFFERED =
  /\bnot (found|supported|available|offered|allowed|exist|have permission)\b|\bunsupported\b|violates constraint/i;
const FOREIGN_BODY_CHARACTERS = 200;

const reasonsSchema = z.array(z.object({ reason: z.string().optional() })).default([]);
const errorBodySchema = z.object({
  error: z.object({ message: z.string(), errors: reasonsSchema, details: reasonsSchema }),
});

function readError(body: string): z.infer<typeof errorBodySchema>['error'] {
  const fromProxy = { message: body.trim().slice(0, FOREIGN_BODY_CHARACTERS), errors: [], details: [] };
  return errorBodySchema.safeParse(parseJson(body)).data?.error ?? fromProxy;
}

/** `Unavailable` is the one kind that is worth a retry. */
export function httpError(method: string, status: number, body: string): InfraError {
  const { message: text, errors, details } = readError(body);
  const reasons = [...errors, ...details].map(({ reason }) => reason);
  const message = `${text} (HTTP ${status})`.trim();
  // It may come as a 503.
  if (method === 'POST' && STOCK_OUT.test([text, ...reasons].join(' '))) return new QuotaExhausted(message, 'zone');
  if (TRANSIENT_STATUSES.includes(status)) return new Unavailable(message);
  if (reasons.includes('rateLimitExceeded') || reasons.includes('userRateLimitExceeded'))
    return new Unavailable(message);
  if (status === 429) {
    const isRate = method !== 'POST' || /per ?minute/i.test(text);
    return isRate ? new Unavailable(message) : new QuotaExhausted(message, reachOf(text, 'zone'));
  }
  if (status === 401) return new StaleToken(message);
  if (status === 404) return new NotFound(message);
  if (status === 409) return new AlreadyExists(message);
  if (reasons.includes('quotaExceeded')) return new QuotaExhausted(message, reachOf(text, 'region'));
  if (reasons.includes('SERVICE_DISABLED')) return new ApiDisabled(message);
  // A zone that is closed to the project is avoided like one without capacity.
  if (status === 403 && /Location .* is not found or access is unauthorized/.test(text))
    return new QuotaExhausted(message, 'zone');
  return new InfraError(message);
}

/** For an error inside a TPU operation or a queued resource. */
export function tpuRefusal({ code, message }: RpcStatus): Refusal {
  if (code === GRPC.resourceExhausted || (code === GRPC.failedPrecondition && /capacity/i.test(message)))
    return { cause: 'capacity', reach: reachOf(message, 'zone'), message };
  return GRPC.passing.includes(code ?? 0) ? { cause: 'mishap', reach: 'zone', message } : otherRefusal(message);
}

export function computeRefusal({ error }: ComputeOperation): Refusal | null {
  const [first] = error?.errors ?? [];
  if (!first) return null;
  const message = `${first.message} (${first.code})`;
  if (first.code.startsWith('ZONE_RESOURCE_POOL_EXHAUSTED')) return { cause: 'capacity', reach: 'zone', message };
  if (first.code === 'QUOTA_EXCEEDED') return { cause: 'capacity', reach: reachOf(message, 'region'), message };
  return otherRefusal(message);
}

function otherRefusal(message: string): Refusal {
  return { cause: NOT_OFFERED.test(message) ? 'request' : 'mishap', reach: 'zone', message };
}

function reachOf(message: string, otherwise: Reach): Reach {
  if (/\bglobally\b/.test(message)) return 'everywhere';
  if (/\bin (the )?zone\b/.test(message)) return 'zone';
  return /\bin (the )?region\b/.test(message) ? 'region' : otherwise;
}
