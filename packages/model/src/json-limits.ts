import { MusterError } from './error.ts';
import { limits } from './limits.ts';

const [QUOTE, COMMA, COLON, OPEN_LIST, BACKSLASH, CLOSE_LIST, OPEN_MAPPING, CLOSE_MAPPING] = [
  0x22, 0x2c, 0x3a, 0x5b, 0x5c, 0x5d, 0x7b, 0x7d,
];

/**
 * Throws if JSON is too deep or has too many parts, before any of it is built: a few megabytes of `{}` take a hundred
 * times that to parse and check. Whether the text is JSON at all is left to the parser.
 */
export function requireJsonWithinLimits(text: string): void {
  // Too short to pass any, as a heartbeat is.
  if (text.length <= limits.jsonDepth) return;
  const outerFields: number[] = [];
  let fields = 0;
  let values = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at);
    } else if (code === COLON) {
      if (++fields > limits.jsonFields) throw tooLarge(`has a mapping of more than ${limits.jsonFields} fields`);
    } else if (code === CLOSE_LIST || code === CLOSE_MAPPING) {
      fields = outerFields.pop() ?? 0;
    } else if (code === COMMA || code === OPEN_LIST || code === OPEN_MAPPING) {
      if (++values > limits.jsonValues) throw tooLarge(`has more than ${limits.jsonValues} values`);
      if (code === COMMA) continue;
      if (outerFields.push(fields) > limits.jsonDepth)
        throw new MusterError('invalid', `the JSON is nested more than ${limits.jsonDepth} levels deep`);
      fields = 0;
    }
  }
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

function tooLarge(problem: string): MusterError {
  return new MusterError('tooLarge', `the JSON ${problem}`);
}
