import type { SliceRecord } from '@muster/fleet';
import type { SerialOutput } from './gcp/wire.ts';

const LAST_LINE = /\[muster-init\] (Bootstrap complete|ERROR: .*)/;
const LINE_CHARACTERS = 4096;

/** Follows a serial console until the startup script's last line. */
export class StartupLog {
  /** In bytes, so it is only ever taken from the cloud. */
  next = '0';
  #partialLine = '';
  #result: SliceRecord['startup'] = null;

  add({ contents, start, next }: SerialOutput): SliceRecord['startup'] {
    // A later start than was asked for means that output was lost, and with it the rest of the line.
    const lines = ((start === this.next ? this.#partialLine : '') + contents).split('\n');
    this.#partialLine = (lines.pop() ?? '').slice(-LINE_CHARACTERS);
    this.next = next;
    for (const text of lines) {
      const [line, outcome] = LAST_LINE.exec(text) ?? [];
      if (line !== undefined)
        this.#result = { ok: outcome === 'Bootstrap complete', line: line.slice(0, LINE_CHARACTERS) };
    }
    return this.#result;
  }
}
