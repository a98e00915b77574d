import { limits, MusterError, type Problem } from '@muster/model';
import { readText, UnreadableError } from '../read-text.ts';
import { isMapping, undecidedValueOf } from './as-written.ts';
import { checkManifest } from './check-manifest.ts';
import { parseDocuments } from './documents.ts';
import { type Finding, Findings } from './finding.ts';
import { offsetOf } from './locate.ts';

export interface Source {
  file: string;
  open(): AsyncIterable<Buffer>;
}

export interface LocatedManifest {
  manifest: unknown;
  locate: (problem: Problem) => Finding;
}

/** Reads the manifests in some files, or throws one error that names every problem in them. */
export async function readManifests(
  sources: Source[],
  namespace?: string,
  fallback?: string,
): Promise<LocatedManifest[]> {
  const findings = new Findings();
  const manifests: LocatedManifest[] = [];
  const firstByIdentity = new Map<string, LocatedManifest>();

  function accept({ manifest: value, locate }: LocatedManifest): void {
    const { manifest, problems, identity } = checkManifest(value, namespace, fallback);
    const located = { manifest, locate };
    if (manifests.push(located) > limits.resourcesPerApply) {
      throw new UnreadableError(`one apply takes at most ${limits.resourcesPerApply} resources`);
    }
    for (const problem of problems) findings.add(() => locate(problem));
    if (identity === null) return;
    const path = ['metadata', 'name'];
    const first = firstByIdentity.get(identity)?.locate({ path, message: '' });
    if (first === undefined) firstByIdentity.set(identity, located);
    else findings.add(() => locate({ path, message: `is already used at ${first.file}:${first.line}` }));
  }

  for (const source of sources) {
    try {
      for (const entry of entriesOf(source.file, await readText(source.open()), findings)) accept(entry);
    } catch (error) {
      if (!(error instanceof UnreadableError)) throw error;
      findings.add(() => ({ file: source.file, line: error.line, path: [], message: error.message }));
    }
  }
  if (!findings.empty) throw findings.toError();
  if (manifests.length > 0) return manifests;
  throw new MusterError('invalid', `no resources in ${sources.map(({ file }) => file).join(', ')}`);
}

/** Restates the coordinator's refusal of `manifests` by file and line. Any other error is returned as it is. */
export function locateRefusal(error: unknown, manifests: LocatedManifest[]): unknown {
  if (!(error instanceof MusterError) || error.problems.length === 0) return error;
  const findings = new Findings();
  for (const { path, message } of error.problems) {
    const [root, index, ...field] = path;
    const located = root === 'items' && typeof index === 'number' ? manifests[index] : undefined;
    if (located === undefined) return error;
    findings.add(() => located.locate({ path: field, message }));
  }
  return findings.toError();
}

/** What Kubernetes tools wrap a list in. */
const LIST_FIELDS = new Set(['items', 'apiVersion', 'kind', 'metadata']);

/** Each would-be manifest in a file: a document, or an item of a list that is a document. */
function* entriesOf(file: string, text: string, findings: Findings): Generator<LocatedManifest> {
  for (const { document, problems, lineAt } of parseDocuments(text)) {
    for (const problem of problems) findings.add(() => ({ ...problem, file }));
    if (document === null) continue;
    const entry = (manifest: unknown, base: Problem['path']): LocatedManifest => ({
      manifest,
      locate: (problem) => ({
        ...problem,
        file,
        line: lineAt(offsetOf(document.contents, [...base, ...problem.path])),
      }),
    });

    const value = undecidedValueOf(document);
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) yield entry(item, [index]);
    } else if (isMapping(value) && Array.isArray(value.items) && (value.kind ?? 'List') === 'List') {
      for (const key of Object.keys(value).filter((field) => !LIST_FIELDS.has(field))) {
        findings.add(() => entry(value, []).locate({ path: [key], message: 'unknown field; a list has only items' }));
      }
      for (const [index, item] of value.items.entries()) yield entry(item, ['items', index]);
    } else if (value !== null) {
      yield entry(value, []);
    }
  }
}
