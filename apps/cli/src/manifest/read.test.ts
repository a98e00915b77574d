import { createReadStream, readFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import { jobManifestSchema, limits, messageOf, MusterError } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { locateRefusal, readManifests, type Source } from './read.ts';

function source(content: string | Buffer, file = 'job.yaml'): Source {
  return { file, open: () => Readable.from([Buffer.from(content)]) };
}

async function read(content: string | Buffer, namespace?: string): Promise<unknown[]> {
  return (await readManifests([source(content)], namespace)).map(({ manifest }) => manifest);
}

/** The lines of the refusal, after its heading. */
async function problems(...inputs: (string | Buffer | Source)[]): Promise<string[]> {
  const sources = inputs.map((input) => (typeof input === 'string' || Buffer.isBuffer(input) ? source(input) : input));
  return readManifests(sources).then(
    () => [],
    (error: unknown) => messageOf(error).split('\n  ').slice(1),
  );
}

const starting = (...prefixes: string[]): unknown[] =>
  prefixes.map((prefix) => expect.toSatisfy((line?: string) => line?.startsWith(prefix), prefix));

/** Six lines, to which `more` adds from line 7. */
const yaml = (name: string, more = ''): string => `apiVersion: muster.dev/v1
kind: Job
metadata: { name: ${name} }
spec:
  template:
    command: [run]
${more}`;

const job = (name: string, template = {}): object => ({
  apiVersion: 'muster.dev/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { command: ['run'], ...template } },
});

describe('forms of a manifest', () => {
  const both = [job('a'), job('b')];
  it.each([
    ['YAML documents, some empty', `---\n# nothing\n---\n${yaml('a')}---\n---\n${yaml('b')}...\n`],
    ['YAML documents with directives', `%YAML 1.1\n---\n${yaml('a')}...\n%YAML 1.2\n--- # b\n${yaml('b')}---`],
    ['a JSON list', JSON.stringify(both)],
    ['JSON indented with tabs', JSON.stringify(both, null, '\t')],
    ['the items that get prints', JSON.stringify({ items: both }, null, 2)],
    ['a Kubernetes-style List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: both })],
  ])('reads %s', async (_form, text) => {
    expect(await read(text)).toEqual(both);
  });

  const windows = `\uFEFF${yaml('a', '    setup: |\n      echo é\n      echo 中\n')}`.replaceAll('\n', '\r\n');
  it.each([
    ['UTF-8', Buffer.from(windows)],
    ['UTF-16 LE', Buffer.from(windows, 'utf16le')],
    ['UTF-16 BE', Buffer.from(windows, 'utf16le').swap16()],
  ])('reads a Windows file in %s, leaving no carriage return in a script', async (_encoding, bytes) => {
    expect(await read(bytes)).toEqual([job('a', { setup: 'echo é\necho 中\n' })]);
  });

  it('keeps the spelling of unquoted text, and only of text', async () => {
    const spellings = ['1.10', '0755', '1e-4', 'True', '12345678901234567890', '0x1F', '123e4567', '.inf', 'no', '+1'];
    const text = `apiVersion: muster.dev/v1
kind: Job
metadata: { name: 1234e56, labels: { 1.0: 2.50 } }
spec:
  replicas: 2
  recovery: { widen: False }
  template:
    command: [${spellings.join(', ')}]
    env: { TRUE: 010, CHIPS: &chips 0.50 }
    chips: *chips
    cpu: 4
    readiness: { exec: [true] }
`;
    expect(await read(text)).toMatchObject([
      {
        metadata: { name: '1234e56', labels: { '1.0': '2.50' } },
        spec: {
          replicas: 2,
          recovery: { widen: false },
          template: {
            command: spellings,
            env: { TRUE: '010', CHIPS: '0.50' },
            chips: 0.5,
            cpu: 4,
            readiness: { exec: ['true'] },
          },
        },
      },
    ]);
  });

  it('leaves out an empty section, but asks about a missing value', async () => {
    expect(await read(yaml('a', '    env:\n      # A: 1\n'))).toEqual([job('a')]);
    expect(await problems(yaml('a', '    env:\n      A:\n    chips:\n'))).toEqual(
      starting('job.yaml:8: spec.template.env.A: must be text', 'job.yaml:9: spec.template.chips: '),
    );
  });

  it('merges anchors, with a key of its own winning', async () => {
    const text = yaml(
      'a',
      '    hostSelector: &base { A: 1.0, B: 2 }\n    env: { B: 3, <<: [*base, { A: 0, C: 4 }] }\n',
    );
    expect(await read(text)).toEqual([
      job('a', { hostSelector: { A: '1.0', B: '2' }, env: { A: '1.0', B: '3', C: '4' } }),
    ]);
  });

  it('lets many jobs share one anchor', async () => {
    const more = Array.from({ length: 500 }, (_, index) => `- { <<: *job, metadata: { name: job-${index} } }\n`);
    expect(await read(`- &job ${JSON.stringify(job('a'))}\n${more.join('')}`)).toHaveLength(501);
  });

  it('gives --namespace to manifests without one, and refuses one that differs', async () => {
    expect(await read(yaml('a'), 'lab')).toMatchObject([{ metadata: { namespace: 'lab' } }]);
    await expect(read(yaml('a, namespace: other'), 'lab')).rejects.toThrow('job.yaml:3: metadata.namespace: differs');
  });

  it('reads the checkpoint example, whose script is train.sh', async () => {
    const example = (name: string): URL => new URL(`../../../../examples/checkpoint/${name}`, import.meta.url);
    const [manifest] = await read(readFileSync(example('job.yaml')));
    expect(jobManifestSchema.parse(manifest).spec.template.command[2]).toBe(readFileSync(example('train.sh'), 'utf8'));
  });
});

describe('a wrong manifest', () => {
  it('has every problem named with its line and field, in reading order', async () => {
    const text = `apiVersion: muster.dev/v1
kind: Job
metadata:
  name: Train
spec:
  replcas: 2
  template:
    chips: 1.5
    chips: 2.5
    chipModels:
      - 910B3
      - [x]
  recovery: { mode: gentle }
`;
    expect(await problems(text)).toEqual(
      starting(
        'job.yaml:4: metadata.name: must be',
        'job.yaml:6: spec.replcas: unknown field',
        'job.yaml:7: spec.template.command: is required',
        'job.yaml:9: spec.template.chips: is already set on line 8',
        'job.yaml:9: spec.template.chips: must be a whole number',
        'job.yaml:12: spec.template.chipModels[1]: must be text',
        'job.yaml:13: spec.recovery.mode: ',
      ),
    );
  });

  it('hides no problem in other documents or files', async () => {
    const text = [yaml('a', '    env: { A: "x }\n'), 'apiVersion: apps/v1\nkind: Deployment\n', yaml('B'), 'words\n'];
    const missing: Source = { file: 'gone.yaml', open: () => createReadStream(new URL('gone.yaml', import.meta.url)) };
    expect(await problems(text.join('---\n'), missing, source(yaml('c', '    cpus: 1\n'), 'c.yaml'))).toEqual(
      starting(
        'job.yaml:7: is not valid YAML',
        'job.yaml:10: kind: must be one of Job',
        'job.yaml:14: metadata.name',
        'job.yaml:19: must be a mapping',
        'gone.yaml: cannot be read: ENOENT',
        'c.yaml:7: spec.template.cpus: unknown field',
      ),
    );
  });

  it('is still checked when its kind is misspelt', async () => {
    expect(await problems(yaml('A', '    cpus: 1\n').replace('kind', 'knid'))).toEqual(
      starting(
        'job.yaml:1: kind: ',
        'job.yaml:2: knid: unknown',
        'job.yaml:3: metadata.name',
        'job.yaml:7: spec.template.cpus',
      ),
    );
  });

  it('has a problem in a merged field shown where the field is written', async () => {
    const text = yaml('a', '    hostSelector: &base\n      a-b: 1\n    env:\n      <<: *base\n');
    expect(await problems(text)).toEqual(starting('job.yaml:8: spec.template.env.a-b: a variable name'));
  });

  it('has a problem in a list shown at its item', async () => {
    const text = `{"items": [\n${JSON.stringify(job('a'))},\n${JSON.stringify(job('B'))}\n],\n"itmes": []}`;
    expect(await problems(text)).toEqual(starting('job.yaml:3: metadata.name', 'job.yaml:5: itmes: unknown field'));
  });

  it.each([
    ['tabs', '\tchips: 1\n\tcpu: 1\n', ['job.yaml:7: is indented with a tab', 'job.yaml:8: is indented with a tab']],
    ['an unclosed bracket', '    chipModels: [a, b\n\n\n    chips: 1\n', ['job.yaml:7: is not valid YAML']],
    ['an unclosed quote', '    setup: "a\n      b\n      c\n', ['job.yaml:7: is not valid YAML']],
    ['an unknown tag', '    setup: !include a.sh\n', ['job.yaml:7: is not valid YAML']],
    ['an unfilled template', '    chips: {{ chips }}\n', ['job.yaml:7: is not valid YAML or JSON: fill in']],
    ['a no-break space', '    chips:\u00a01\n', ['job.yaml:7: is not valid YAML or JSON: replace the no-break']],
    ['a Markdown fence', '```\n', ['job.yaml:7: is not valid YAML or JSON: remove the Markdown']],
    ['a comment from another language', '    // note\n', ['job.yaml:7: is not valid YAML or JSON: a comment']],
    ['an alias with no anchor', '    env: *env\n', ['job.yaml:7: spec.template.env: no anchor &env']],
    ['an alias inside its own anchor', '    env: &env { A: *env }\n', ['job.yaml:7: spec.template.env.A: no anchor']],
    ['a merge of text', '    env: { <<: a }\n', ['job.yaml:7: spec.template.env.<<: can only merge mappings']],
    ['a NUL', '    setup: a\0\n', ['job.yaml:7: holds bytes that are not text']],
    ['a name used twice', `---\n${yaml('a')}`, ['job.yaml:10: metadata.name: is already used at job.yaml:3']],
  ])('is refused for %s', async (_mistake, more, expected) => {
    expect(await problems(yaml('a', more))).toEqual(starting(...expected));
  });

  it.each(['utf8', 'utf16le'] as const)('is not one that holds the replacement character in %s', async (encoding) => {
    const bytes = Buffer.from(`\uFEFF${yaml('a', '    setup: a\uFFFDb\n')}`, encoding);
    expect(await read(bytes)).toEqual([job('a', { setup: 'a\uFFFDb' })]);
  });

  it('is refused when saved in a legacy encoding', async () => {
    expect(await problems(Buffer.from(yaml('a', '    setup: é\n'), 'latin1'))).toEqual(
      starting('job.yaml:7: holds bytes'),
    );
  });

  it('is refused when it is empty', async () => {
    await expect(read('# nothing\n---\n')).rejects.toThrow('no resources in job.yaml');
  });

  it("has the coordinator's problems shown by line too", async () => {
    const manifests = await readManifests([source(`${yaml('a')}---\n${yaml('b', '    chips: 1\n')}`)]);
    const refusal = new MusterError('conflict', 'no', {
      problems: [{ path: ['items', 1, 'spec', 'template', 'chips'], message: 'cannot change' }],
    });
    expect(messageOf(locateRefusal(refusal, manifests))).toContain('job.yaml:14: spec.template.chips: cannot change');
  });
});

describe('input past the limits', () => {
  it('is refused without being read to its end', async () => {
    async function* endless(): AsyncGenerator<Buffer> {
      for (;;) yield Buffer.alloc(65_536, '#');
    }
    expect(await problems({ file: 'stdin', open: endless })).toEqual(['stdin: is larger than the limit of 4 MiB']);
  });

  it('is refused when aliases multiply it', async () => {
    const levels = Array.from(
      { length: 20 },
      (_, level) => `a${level + 1}: &a${level + 1} [${`*a${level}, `.repeat(9)}]`,
    );
    expect(await problems(['a0: &a0 lol', ...levels].join('\n'))).toEqual([
      expect.stringContaining('aliases expand past'),
    ]);
  });

  it.each([
    ['brackets', '['.repeat(1_000_000)],
    ['dashes', '- '.repeat(1_000_000)],
    ['aliases', ['- &a0 x', ...Array.from({ length: 99 }, (_, level) => `- &a${level + 1} [*a${level}]`)].join('\n')],
  ])('is refused when nested deeply by %s', async (_means, text) => {
    expect(await problems(text)).toEqual([expect.stringContaining('nested more than')]);
  });

  it.each([
    ['has more than 20000 documents', '---\n'.repeat(1_000_000)],
    ['has more than 400000 values', `[${'1,'.repeat(2_000_000)}]`],
    ['has a mapping of more than 20000 fields', `{${'a,'.repeat(limits.jsonFields + 1)}}`],
  ])('is refused when it %s', async (message, text) => {
    expect(await problems(text)).toEqual([expect.stringContaining(message)]);
  });

  it('is refused when it has too many resources', async () => {
    const more = Array.from(
      { length: limits.resourcesPerApply },
      (_, index) => `- { <<: *a, metadata: { name: a${index} } }`,
    );
    const text = [`- &a ${JSON.stringify(job('a'))}`, ...more].join('\n');
    expect(await problems(text)).toEqual([expect.stringContaining('at most 5000 resources')]);
  });
});
