// What the parsers' property tests share. Every run tries the same cases, unless MUSTER_TEST_SEED picks others
// or MUSTER_TEST_CASES asks for more.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { onTestFinished } from 'vitest';

const { MUSTER_TEST_CASES = '100', MUSTER_TEST_SEED = '1' } = process.env;
/** Work that grows with the square of this takes minutes, and work that grows with it milliseconds. */
const LONG_INPUT = 300_000;
const HANG_MS = 20_000;

/**
 * `forAll(...arbitraries, test)`. Await it if the test is async.
 * @returns {any}
 */
export function forAll(...parts) {
  return forSome(1, ...parts);
}

/**
 * For a test that starts a program or writes files: it tries this share of the cases.
 * @returns {any}
 */
export function forSome(share, ...parts) {
  const test = parts.pop();
  const settings = { numRuns: Math.ceil(MUSTER_TEST_CASES * share), seed: Number(MUSTER_TEST_SEED) };
  const isAsync = test.constructor.name === 'AsyncFunction';
  // A test fails by throwing, whatever it returns.
  const run = (...values) => (isAsync ? test(...values).then(() => true) : (test(...values), true));
  return fc.assert((isAsync ? fc.asyncProperty : fc.property)(...parts, run), settings);
}

const AWKWARD = [
  ...' \t\n\r\0"\'`\\/$%#&*!?|:;,.=@-+~<>()[]{}'.split(''),
  ...[
    '\r\n',
    '\uFEFF',
    '\u00A0',
    '\u2028',
    '\u202E',
    '\u009B',
    '\u001B[1m',
    'é',
    '中',
    '😀',
    '..',
    '--',
    '---\n',
    ': ',
  ],
  ...['0', '-1', '00', '1e999', '9'.repeat(400), 'NaN', 'null', 'true', '__proto__', 'constructor', 'toString'],
];
const piece = fc.oneof(
  fc.constantFrom(...AWKWARD),
  fc.string({ maxLength: 4 }),
  fc.string({ unit: 'binary', maxLength: 2 }),
);

/** Any text, and mostly of what parsers trip on. */
export const anyText = fc.array(piece).map((pieces) => pieces.join(''));
/** What an argument or a variable can hold. */
export const anyWord = anyText.map((text) => text.replaceAll('\0', ''));

const EDITS = [
  (text, from, _to, added) => text.slice(0, from) + added + text.slice(from),
  (text, from, to, added) => text.slice(0, from) + added + text.slice(to),
  (text, from, to) => text.slice(0, from) + text.slice(to),
  (text, from, to) => text.slice(0, to) + text.slice(from),
  (text, from, _to, added) => text.slice(0, from) + text.slice(from).replace(/\w+/, () => added),
  (text, from) => text.slice(0, from),
];
const place = fc.noBias(fc.nat());

/** `sound`, a text or an arbitrary of texts, after a few edits; now and then, any text at all. */
export function damaged(sound) {
  const edit = fc.tuple(fc.constantFrom(...EDITS), place, fc.nat(30), piece);
  const edited = fc
    .tuple(typeof sound === 'string' ? fc.constant(sound) : sound, fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([original, edits]) =>
      edits.reduce((text, [apply, at, length, added]) => {
        const from = at % (text.length + 1);
        return apply(text, from, from + length, added);
      }, original),
    );
  return fc.oneof({ arbitrary: edited, weight: 9 }, { arbitrary: anyText, weight: 1 });
}

const anyValue = fc.oneof(
  fc.constantFrom(null, [], {}, [null], '', 0, -1, 0.5, 1e300, true),
  anyText,
  fc.jsonValue({ maxDepth: 2 }),
);

/** One of these JSON values, with a few of its parts left out, replaced or renamed. */
export function damagedData(...samples) {
  const edit = fc.tuple(place, fc.option(anyValue, { nil: undefined }), fc.option(piece, { freq: 2 }));
  return fc
    .tuple(fc.constantFrom(...samples), fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([sample, edits]) => {
      const root = { value: structuredClone(sample) };
      for (const [at, value, name] of edits) {
        const slots = slotsIn(root);
        const [parent, key] = slots[at % slots.length];
        const isRenamed = name !== null && at % 3 === 0 && parent !== root && !Array.isArray(parent);
        if (isRenamed)
          Object.defineProperty(parent, name, {
            value: parent[key],
            enumerable: true,
            writable: true,
            configurable: true,
          });
        else parent[key] = structuredClone(value);
      }
      return JSON.parse(JSON.stringify(root.value) ?? 'null');
    });
}

function slotsIn(parent) {
  if (typeof parent !== 'object' || parent === null) return [];
  return Object.keys(parent).flatMap((key) => [[parent, key], ...slotsIn(parent[key])]);
}

/** A function that gives a text as some editor saves it. */
export const asSaved = fc
  .record({
    mark: fc.constantFrom('', '\uFEFF'),
    blanks: fc.constantFrom('', ' ', '  \t'),
    newline: fc.constantFrom('\n', '\r\n'),
    lastNewlines: fc.nat(3),
  })
  .map(({ mark, blanks, newline, lastNewlines }) => {
    const save = (text) =>
      mark +
      text
        .trimEnd()
        .split('\n')
        .join(blanks + newline) +
      newline.repeat(lastNewlines);
    return Object.assign(save, { [fc.toStringMethod]: () => JSON.stringify({ mark, blanks, newline, lastNewlines }) });
  });

/** What the language itself throws, which a parser may wrap but which tells its user nothing. */
const CRASH =
  /Cannot read prop|Cannot (convert|destructure)|is not (a function|iterable)|call stack|Invalid (array|string) length/;

/** The result of `parse`, or undefined if it throws a `Refusal` of exactly that class. Anything else is thrown on. */
export function valueOrRefusal(Refusal, parse) {
  const refused = (error) => {
    if (
      ![error?.name, error?.constructor.name].includes(Refusal?.name) ||
      error.message === '' ||
      CRASH.test(error.message)
    )
      throw error;
  };
  try {
    const result = parse();
    return result instanceof Promise ? result.catch(refused) : result;
  } catch (error) {
    return refused(error);
  }
}

/**
 * Gives `parse` a sound text in which one short stretch is repeated until it is very long, and then spoilt: the input on
 * which a pattern backtracks. Throws if that hangs it, or if it throws anything but a `Refusal`.
 */
export function expectNoHang(sound, parse, Refusal) {
  const filler = fc.option(fc.constantFrom(' ', '\n', '\t', '0', 'a'), { freq: 2 });
  return forSome(
    0.1,
    place,
    fc.integer({ min: 1, max: 8 }),
    filler,
    fc.constantFrom('', '!', '\n!'),
    (at, length, other, spoiler) => {
      const from = at % sound.length;
      const unit = other ?? sound.slice(from, from + length);
      const text = sound.slice(0, from) + unit.repeat(LONG_INPUT / unit.length) + spoiler + sound.slice(from);
      withoutHanging(() => valueOrRefusal(Refusal, () => parse(text)));
    },
  );
}

/** A test's own timeout cannot interrupt a pattern that is matching. */
export function withoutHanging(work) {
  return runInNewContext('work()', { work }, { timeout: HANG_MS });
}

/** For one test. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'muster-property-'));
  onTestFinished(() => rmSync(folder, { recursive: true, maxRetries: 3 }));
  return folder;
}
