// YAML text as syntax trees that are safe to walk: bounded in depth and size, with no aliases left in them.
import { limits, type Problem } from '@muster/model';
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  visit,
  type YAMLError,
} from 'yaml';
import { SIZE_LIMIT, UnreadableError } from '../read-text.ts';

const MAX_DEPTH = 64;
const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep`;
/** Empty ones count too. */
const MOST_DOCUMENTS = 4 * limits.resourcesPerApply;
export const MERGE_KEY = '<<';

/** For a line with a syntax error: mistakes that the parser's own message does not lead to. */
const HINTS: [RegExp, string][] = [
  [/^```/, 'remove the Markdown fence'],
  [/^\s*\/[/*]/, 'a comment starts with #'],
  [/^\s*\u00a0|:\u00a0/, 'replace the no-break space with a plain one'],
  [/: +\{\{/, 'fill in the {{ }}, or quote the value'],
];

type LineProblem = Problem & { line: number };
type LineAt = (offset: number) => number;

export interface ParsedDocument {
  /** Null when a syntax error leaves the document's meaning unknown. */
  document: Document.Parsed | null;
  problems: LineProblem[];
  lineAt: LineAt;
}

export function* parseDocuments(text: string): Generator<ParsedDocument> {
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const lineText = (line: number): string => text.slice(lines.lineStarts[line - 1], lines.lineStarts[line]);
  const composer = new Composer({
    schema: 'core',
    merge: true,
    stringKeys: true,
    resolveKnownTags: false,
    // The library's own check names neither the key nor its path, and is quadratic.
    uniqueKeys: false,
  });
  const budget = { bytes: limits.bodyBytes };
  for (const document of composer.compose(tokensOf(text, lines))) {
    const problems = syntaxProblems(document, lineAt, lineText);
    yield problems.length > 0 ? { document: null, problems, lineAt } : expand(document, budget, lineAt);
  }
}

/** Feeds the parser by hand in order to stop at deep nesting and at a mass of tiny values, before they are built. */
function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  // Each document is lexed alone, or an unclosed quote would swallow the ones after it.
  const parts = text.split(/(?<=\n)(?=---\s)/, MOST_DOCUMENTS + 1);
  if (parts.length > MOST_DOCUMENTS) throw new UnreadableError(`has more than ${MOST_DOCUMENTS} documents`);
  let [items, fields] = [0, 0];
  for (const part of parts) {
    for (const lexeme of new Lexer().lex(part)) {
      if (lexeme === ',' || lexeme === '-' || lexeme === '?') items++;
      else if (lexeme === ':') fields++;
      if (Math.max(items, fields) > limits.jsonValues)
        throw new UnreadableError(`has more than ${limits.jsonValues} values`);
      yield* parser.next(lexeme);
      if (parser.stack.length > MAX_DEPTH) throw new UnreadableError(TOO_DEEP, lines.linePos(parser.offset).line);
    }
    yield* parser.end();
  }
}

function syntaxProblems(document: Document.Parsed, lineAt: LineAt, lineText: (line: number) => string): LineProblem[] {
  // An unknown tag is only a warning to the library, which would drop the `!x` of `[echo, !x y]`.
  const errors = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  const [first] = errors;
  if (first === undefined) return [];
  // Most errors after the first only follow from it. Tabs are each a mistake of their own.
  const tabLines = new Set(errors.filter(({ code }) => code === 'TAB_AS_INDENT').map(({ pos }) => lineAt(pos[0])));
  const problems = [...tabLines].map((line) => ({ line, path: [], message: 'is indented with a tab; use spaces' }));
  const line = lineAt(startOf(first, document));
  if (problems.some((tab) => tab.line <= line + 1)) return problems;
  const [, message = first.message] = HINTS.find(([mistake]) => mistake.test(lineText(line))) ?? [];
  return [{ line, path: [], message: `is not valid YAML or JSON: ${message}` }, ...problems];
}

/** An unclosed quote or bracket is reported where the parser gave up, but is mended where it opened. */
function startOf({ message, pos: [offset] }: YAMLError, document: Document.Parsed): number {
  if (!/^Missing closing|end with a [\]}]$/.test(message)) return offset;
  let start = offset;
  visit(document, {
    Value(_key, node) {
      const delimited = isScalar(node) ? node.type?.startsWith('QUOTE') : node.flow;
      if (delimited && node.range?.[1] === offset) start = node.range[0];
    },
  });
  return start;
}

interface Expanded {
  node: ParsedNode;
  bytes: number;
  depth: number;
}

/**
 * Puts each anchored node in the place of its aliases, and finds repeated keys on the way. The library limits how often
 * an anchor is used; limiting the expanded size instead lets a thousand jobs share one template.
 */
function expand(document: Document.Parsed, budget: { bytes: number }, lineAt: LineAt): ParsedDocument {
  const anchors = new Map<string, Expanded>();
  const problems: LineProblem[] = [];
  let resolved = true;

  function spend(bytes: number, node: ParsedNode): void {
    budget.bytes -= bytes;
    if (budget.bytes < 0) throw new UnreadableError(`its aliases expand past ${SIZE_LIMIT}`, lineAt(node.range[0]));
  }

  function walk(node: ParsedNode, path: Problem['path']): Expanded {
    const report = (at: ParsedNode, problem: Problem): number =>
      problems.push({ ...problem, line: lineAt(at.range[0]) });
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (target === undefined) {
        resolved = false;
        report(node, { path, message: `no anchor &${node.source} comes before this alias in its document` });
        return { node, bytes: 0, depth: 0 };
      }
      if (path.length + target.depth > MAX_DEPTH) throw new UnreadableError(TOO_DEEP, lineAt(node.range[0]));
      spend(target.bytes, node);
      return target;
    }

    const before = budget.bytes;
    let depth = 0;
    const child = (item: ParsedNode, part: string | number): ParsedNode => {
      const expanded = walk(item, [...path, part]);
      depth = Math.max(depth, expanded.depth + 1);
      return expanded.node;
    };
    spend(isScalar(node) ? node.source.length + 1 : 1, node);
    if (isSeq(node)) node.items = node.items.map(child);
    if (isMap(node)) {
      if (node.items.length > limits.jsonFields)
        throw new UnreadableError(`has a mapping of more than ${limits.jsonFields} fields`, lineAt(node.range[0]));
      const firstKeys = new Map<string, ParsedNode>();
      for (const pair of node.items) {
        const name = String(pair.key);
        const first = firstKeys.get(name);
        if (first === undefined) firstKeys.set(name, pair.key);
        else if (name !== MERGE_KEY) {
          report(pair.key, { path: [...path, name], message: `is already set on line ${lineAt(first.range[0])}` });
        }
        child(pair.key, name);
        pair.value &&= child(pair.value, name);
        if (name === MERGE_KEY && resolved && !mergeSources(pair.value).every(isMap)) {
          resolved = false;
          report(pair.key, { path: [...path, name], message: 'can only merge mappings' });
        }
      }
    }
    const expanded = { node, bytes: before - budget.bytes, depth };
    if (node.anchor !== undefined) anchors.set(node.anchor, expanded);
    return expanded;
  }

  if (document.contents !== null) walk(document.contents, []);
  return { document: resolved ? document : null, problems, lineAt };
}

/** What the value of a `<<` key merges, the strongest first. */
export function mergeSources(value: ParsedNode | null): (ParsedNode | null)[] {
  return isSeq(value) ? value.items : [value];
}
