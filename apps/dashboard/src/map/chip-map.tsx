import { groupBy, type HostBrief } from '@muster/model';
import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { useShared } from '../data/shared.ts';
import { counted, ranges } from '../format.ts';
import { theme } from '../theme.ts';
import { type Colouring, hasTrouble, ownerName } from './colouring.ts';
import { cornerOf, indexAt, layOut, VIEW_HEIGHT } from './layout.ts';
import { Painter } from './painter.ts';

const KEYS = 'Arrow keys move, N goes to the next host in trouble, and Enter opens a host.';

type ChipMapProps = { hosts: HostBrief[]; colouring: Colouring; named: boolean };

/** The canvas is only as large as the view, and stays put while an empty block of the map's full height scrolls. */
export function ChipMap({ hosts, colouring, named }: ChipMapProps): VNode {
  const view = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const painter = useRef<Painter>(null);
  const [width, setWidth] = useState(0);
  const [scrollTop, setScrollTop] = useState(0);
  const [cursor, setCursor] = useState<number | undefined>(undefined);
  const currentTheme = useShared(theme);
  const layout = useMemo(() => layOut(hosts.length, width, named), [hosts.length, width, named]);
  const height = Math.min(layout.totalHeight, VIEW_HEIGHT);
  const pointed = cursor === undefined ? undefined : hosts[cursor];

  useLayoutEffect(() => {
    const measure = (): void => setWidth(view.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    if (view.current) observer.observe(view.current);
    measure();
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    if (!canvas.current || width === 0) return;
    painter.current ??= new Painter(canvas.current);
    painter.current.paint({ layout, colouring, theme: currentTheme, scrollTop, width, height }, hosts);
  });

  function hostUnder({ clientX, clientY }: MouseEvent): number | undefined {
    const { left = 0, top = 0 } = canvas.current?.getBoundingClientRect() ?? {};
    return indexAt(layout, clientX - left, clientY - top + scrollTop);
  }

  function open(index: number | undefined): void {
    const host = hosts[index ?? -1];
    if (host) location.hash = `#/hosts/${host.name}`;
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { columns } = layout;
    const from = cursor ?? 0;
    const page = columns * Math.floor(height / layout.height);
    const steps: Partial<Record<string, number>> = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    };
    const step = event.key.toLowerCase() === 'n' ? nextInTrouble(hosts, from) - from : steps[event.key];
    if (event.key === 'Enter') open(cursor);
    if (step === undefined) return;
    event.preventDefault();
    const to = Math.max(0, Math.min(hosts.length - 1, from + step));
    const { y } = cornerOf(layout, to);
    view.current?.scrollTo(0, Math.min(y, Math.max(scrollTop, y + layout.height - height)));
    setCursor(to);
  }

  const corner = cornerOf(layout, cursor ?? 0);
  return (
    <>
      <div
        ref={view}
        class={pointed ? 'map pointing' : 'map'}
        style={{ height: `${height}px` }}
        tabIndex={0}
        role="application"
        aria-label={`Map of ${counted(hosts.length, 'host')}. ${KEYS}`}
        onScroll={({ currentTarget }) => setScrollTop(Math.round(currentTarget.scrollTop))}
        onFocus={() => setCursor(cursor ?? 0)}
        onBlur={() => setCursor(undefined)}
        onKeyDown={onKeyDown}
        onMouseMove={(event) => setCursor(hostUnder(event))}
        onMouseLeave={() => setCursor(undefined)}
        onClick={(event) => open(hostUnder(event))}
      >
        <div style={{ height: `${layout.totalHeight}px` }}>
          <canvas ref={canvas} style={{ width: `${width}px`, height: `${height}px` }} />
          {pointed && (
            <div
              class="cursor"
              style={{
                left: `${corner.x}px`,
                top: `${corner.y}px`,
                width: `${layout.width}px`,
                height: `${layout.height}px`,
              }}
            />
          )}
        </div>
      </div>
      <p class="readout" aria-live="polite">
        {pointed ? (
          <>
            <strong>{pointed.name}</strong> {describe(pointed, colouring)}
          </>
        ) : (
          <span class="muted">Point at a host, or tab to the map. {KEYS}</span>
        )}
      </p>
    </>
  );
}

function nextInTrouble(hosts: HostBrief[], from: number): number {
  const found = [hosts.findIndex((host, index) => index > from && hasTrouble(host)), hosts.findIndex(hasTrouble)];
  return found.find((index) => index >= 0) ?? from;
}

function describe(host: HostBrief, { swatchOf }: Colouring): string {
  const byLabel = groupBy(host.chips, (chip) => swatchOf(host, chip).label);
  const owners = [...new Set(host.chips.flatMap((chip) => chip[4] ?? []))].map(ownerName);
  return [
    host.chips.length === 0 ? 'no chips' : `${host.chips.length} × ${host.simulated ? 'simulated ' : ''}${host.model}`,
    ...[...byLabel].map(([label, chips]) => `${label}: ${ranges(chips.map(([id]) => id))}`),
    owners.length > 0 && `held by ${owners.join(', ')}`,
    host.unschedulable !== null && `takes no work: ${host.unschedulable}`,
  ]
    .filter(Boolean)
    .join(' · ');
}
