const LAST_LINE = /\[muster-init\] (Bootstrap complete|ERROR: .*)/;
const LINE_CHARACTERS = 4096;

interface SerialOutput {
  contents: string;
  start: string;
  next: string;
}

interface StartupResult {
  ok: boolean;
  line: string;
}

/** Follows a serial console until the startup script's last line. */
export class StartupLog {
  /** In bytes, so it is only ever taken from the cloud. */
  next = '0';
  #partialLine = '';
  #result: StartupResult | null = null;

  add({ contents, start, next }: SerialOutput): StartupResult | null {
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
