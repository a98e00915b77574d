// Every change is asked about in one dialog, which outlives the button that opened it.
import { messageOf } from '@muster/model';
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { user } from '../data/api.ts';
import { refreshStatus } from '../data/fleet.ts';
import { Shared, useShared } from '../data/shared.ts';
import { sentence } from '../format.ts';

export interface Action {
  label: string;
  question: string;
  explanation: string;
  /** An operator may act in a namespace. Without one the action takes an admin. */
  namespace?: string;
  asksReason?: boolean;
  isDestructive?: boolean;
  /** It must have loaded before the action can be confirmed. */
  preview?: () => Promise<ComponentChildren>;
  run: (reason: string) => Promise<unknown>;
}

const asked = new Shared<Action | null>(null);

/** The coordinator decides; this only saves asking it. */
function refusalOf({ namespace }: Action): string | undefined {
  const { role, name, namespaces = [] } = user.value ?? {};
  if (role === 'admin' || (role === 'operator' && namespace !== undefined && namespaces.includes(namespace)))
    return undefined;
  const needed = namespace === undefined ? 'an admin' : `an admin, or an operator of namespace ${namespace}`;
  return `This takes ${needed}. You are signed in as ${name}, whose role is ${role}.`;
}

export function ActionButton({ quiet = false, ...action }: Action & { quiet?: boolean }): VNode {
  const refusal = refusalOf(action);
  return (
    <button
      class={`${quiet ? 'quiet' : ''} ${refusal ? 'refused' : ''}`}
      title={refusal}
      onClick={() => asked.set(action)}
    >
      {action.label}
    </button>
  );
}

export function ActionDialog(): VNode | null {
  const action = useShared(asked);
  useEffect(() => () => asked.set(null), []);
  return action && <Question action={action} />;
}

function Question({ action }: { action: Action }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const refusal = refusalOf(action);
  const [preview, setPreview] = useState<ComponentChildren>(undefined);
  const [reason, setReason] = useState('');
  const [error, setError] = useState(refusal);
  const [isBusy, setBusy] = useState(false);
  const fail = (thrown: unknown): void => setError(sentence(messageOf(thrown)));
  const close = (): void => dialog.current?.close();

  useEffect(() => {
    dialog.current?.showModal();
    if (!refusal) action.preview?.().then(setPreview, fail);
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);

  function submit(event: Event): void {
    event.preventDefault();
    setBusy(true);
    void action
      .run(reason)
      .then(close)
      .then(refreshStatus)
      .catch(fail)
      .finally(() => setBusy(false));
  }

  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => asked.set(null)}>
      <form onSubmit={submit}>
        <h2 id="question">{action.question}</h2>
        <p class="muted">{action.explanation}</p>
        {preview}
        {action.asksReason && !refusal && (
          <label>
            Reason, for your colleagues
            <input value={reason} maxLength={256} onInput={({ currentTarget }) => setReason(currentTarget.value)} />
          </label>
        )}
        {error && (
          <p class="note bad" role="alert">
            {error}
          </p>
        )}
        <div class="tools">
          <button type="button" onClick={close}>
            Close
          </button>
          {!refusal && (
            <button
              class={action.isDestructive ? 'destructive' : 'primary'}
              disabled={isBusy || (action.preview !== undefined && preview === undefined)}
            >
              {action.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
