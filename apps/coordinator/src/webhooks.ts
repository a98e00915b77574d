import { createHmac } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Engine, INCIDENT_CLOSED } from '@muster/engine';
import { backOffMs, DAY_MS, type Logger, messageOf, MusterError } from '@muster/model';
import type { Delivery, SqliteStore } from '@muster/store';

const ANSWER_WITHIN_MS = 10_000;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 300_000;
const GIVE_UP_AFTER_MS = DAY_MS;
const SHORTEST_SECRET_BYTES = 16;
// oxlint-disable-next-line no-control-regex
const ESCAPE_SEQUENCE = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))/g;
const READER = 'webhook';
/** These say that the receiver is busy, and nothing about the post. */
const BUSY_STATUSES = [408, 429];

export interface WebhookFlags {
  webhookUrl?: string | undefined;
  webhookSecretFile?: string | undefined;
}

interface Target {
  url: URL;
  key: Buffer;
}

/** The receiver works, and objects to this post. */
class Refused extends Error {}

/**
 * Posts each incident once it has closed. The event log is the outbox. Posts go in order, except that one which is
 * refused is tried again beside the later ones. Returns how to stop.
 */
export function sendWebhooks(
  flags: WebhookFlags,
  { engine, store, log }: { engine: Engine; store: SqliteStore; log: Logger },
): () => void {
  const target = targetOf(flags);
  if (!target) return () => {};
  const stopping = new AbortController();
  const { signal } = stopping;
  const next = store.events.follow(READER, INCIDENT_CLOSED);
  let lastNumber = 0;
  let sending = false;
  /** The stored place moves in order, so a restart repeats all from the oldest that is still being tried. */
  let earlierStored = Promise.resolve();

  const deliver = async (delivery: Delivery, onRefused: () => void): Promise<void> => {
    for (let failures = 0; ; failures++) {
      try {
        if (engine.acting) return await post(target, delivery, signal);
      } catch (error) {
        signal.throwIfAborted();
        if (Date.now() - delivery.at >= GIVE_UP_AFTER_MS)
          return log.error({ event: delivery.number }, 'gave up on a webhook after a day');
        // The URL may hold a secret, and fetch keeps the useful part of its error in the cause.
        const reason = messageOf(error instanceof Error ? (error.cause ?? error) : error);
        log.warn({ reason }, 'a webhook failed, and will be sent again');
        if (error instanceof Refused) onRefused();
      }
      await sleep(backOffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), undefined, { signal });
    }
  };

  const warnOfOutbox = (error: unknown): void => {
    if (!signal.aborted) log.warn({ reason: messageOf(error) }, 'cannot read or store which webhooks are sent');
  };

  /** Resolves once the next may go. */
  const send = (delivery: Delivery): Promise<void> =>
    new Promise((letNextGo) => {
      earlierStored = Promise.all([earlierStored, deliver(delivery, letNextGo).finally(letNextGo)])
        .then(() => {
          signal.throwIfAborted();
          delivery.done();
        })
        .catch(warnOfOutbox);
    });

  const sendAll = async (): Promise<void> => {
    if (sending) return;
    sending = true;
    try {
      while (!signal.aborted) {
        const delivery = next(lastNumber);
        if (!delivery) break;
        lastNumber = delivery.number;
        await send(delivery);
      }
    } catch (error) {
      warnOfOutbox(error);
    }
    sending = false;
  };

  setMaxListeners(0, signal);
  engine.onCommit(({ events }) => {
    if (events.some(({ type }) => type === INCIDENT_CLOSED)) setImmediate(() => void sendAll());
  });
  void sendAll();
  return () => stopping.abort();
}

function targetOf({ webhookUrl, webhookSecretFile }: WebhookFlags): Target | undefined {
  if (webhookUrl === undefined && webhookSecretFile === undefined) return undefined;
  if (webhookUrl === undefined || webhookSecretFile === undefined) {
    throw new MusterError('invalid', '--webhook-url and --webhook-secret-file go together');
  }
  const url = URL.canParse(webhookUrl) ? new URL(webhookUrl) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username !== '' || url.password !== '') {
    throw new MusterError('invalid', '--webhook-url must be an http or https URL without a user name');
  }
  const secret = readFileSync(webhookSecretFile, 'utf8').trim();
  const key = secret.startsWith('whsec_') ? Buffer.from(secret.slice('whsec_'.length), 'base64') : Buffer.from(secret);
  if (key.length >= SHORTEST_SECRET_BYTES) return { url, key };
  throw new MusterError(
    'invalid',
    `${webhookSecretFile} must hold a secret of at least ${SHORTEST_SECRET_BYTES} bytes`,
  );
}

/** A check or a driver wrote some of this, and it ends up in chats and terminals. */
function withoutControlCodes(_key: string, value: unknown): unknown {
  if (typeof value !== 'string') return value;
  // Node's stripVTControlCharacters takes the words between a colour and a bell with them.
  return value
    .replace(ESCAPE_SEQUENCE, '')
    .replace(/[\t\n\r\p{Zl}\p{Zp}]+/gu, ' ')
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, '');
}

/** Signed as the Standard Webhooks specification says, so that its libraries can check it. */
async function post({ url, key }: Target, { at, message, detail }: Delivery, signal: AbortSignal): Promise<void> {
  const data = JSON.parse(detail) as { metadata: { uid: string } };
  const body = JSON.stringify(
    { type: 'incident.closed', timestamp: new Date(at).toISOString(), text: message, data },
    withoutControlCodes,
  );
  const [id, timestamp] = [`incident-${data.metadata.uid}`, String(Math.floor(Date.now() / 1000))];
  const signature = createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64');
  // Not AbortSignal.timeout: inside AbortSignal.any, Node 20 may collect it before it fires.
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error('the receiver did not answer in time')), ANSWER_WITHIN_MS);
  const response = await fetch(url, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      'webhook-id': id,
      'webhook-timestamp': timestamp,
      'webhook-signature': `v1,${signature}`,
    },
    body,
    redirect: 'manual',
    signal: AbortSignal.any([signal, late.signal]),
  }).finally(() => clearTimeout(timer));
  await response.body?.cancel();
  const { ok, status } = response;
  if (ok) return;
  const answer = `the receiver answered ${status}`;
  throw status >= 400 && status < 500 && !BUSY_STATUSES.includes(status) ? new Refused(answer) : new Error(answer);
}
