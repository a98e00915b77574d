import type { ComponentChildren, RenderableProps, VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';

interface Titled {
  title: string;
  /** Beside the title. */
  aside?: ComponentChildren;
  /** At the far end of the title's line. */
  tools?: ComponentChildren;
  children?: ComponentChildren;
}

export function Page({ title, aside, tools, children }: Titled): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · Muster`;
    // The link that led here is gone, so the keyboard goes on from the top of the new view.
    if (document.activeElement === document.body) heading.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);
  return (
    <>
      <div class="heading">
        <h1 ref={heading} tabIndex={-1}>
          {title}
        </h1>
        {aside}
        <div class="tools">{tools}</div>
      </div>
      {children}
    </>
  );
}

export function Card({ title, aside, tools, children }: Titled): VNode {
  return (
    <section class="card" aria-label={title}>
      <div class="heading">
        <h2>{title}</h2>
        {aside !== undefined && <span class="muted">{aside}</span>}
        <div class="tools">{tools}</div>
      </div>
      {children}
    </section>
  );
}

type EmptyProps = RenderableProps<{ title: string; command?: string; link?: [href: string, text: string] }>;

export function Empty({ title, command, link, children = link && <a href={link[0]}>{link[1]}</a> }: EmptyProps): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {command && <code>{command}</code>}
    </div>
  );
}

export function Loading({ error }: { error?: string | undefined }): VNode {
  return <div class="empty">{error === undefined ? 'Loading…' : `Not available: ${error}.`}</div>;
}

type Stat = [label: string, value: ComponentChildren, note?: ComponentChildren];

export function Stats({ items }: { items: Stat[] }): VNode {
  return (
    <dl class="stats">
      {items.map(([label, value, note]) => (
        <div>
          <dt>{label}</dt>
          <dd class="value">{value}</dd>
          <dd class="muted">{note}</dd>
        </div>
      ))}
    </dl>
  );
}

interface Control {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

export function Choice({ label, value, options, onChange }: Control & { options: Record<string, string> }): VNode {
  return (
    <div class="choice" role="group" aria-label={label}>
      {Object.entries(options).map(([each, text]) => (
        <button aria-pressed={each === value} onClick={() => onChange(each)}>
          {text}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, value, options, onChange }: Control & { options: [string, string][] }): VNode {
  return (
    <select aria-label={label} value={value} onChange={({ currentTarget }) => onChange(currentTarget.value)}>
      {options.map(([each, text]) => (
        <option value={each}>{text}</option>
      ))}
    </select>
  );
}

/** The "/" key leads here. */
export function Search({ label, value, onChange }: Control): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={({ currentTarget }) => onChange(currentTarget.value)}
    />
  );
}
