// The CustomResourceDefinitions of the chart, from the model's schemas.
import type { SourcedKind } from '@muster/fleet';
import { API_VERSION, kinds } from '@muster/model';
import * as z from 'zod';
import { conditionSchema } from './dialect.ts';
import { EDIT_RULES } from './edit-rules.ts';

type JsonSchema = z.core.JSONSchema.JSONSchema;

const ANYTHING = { 'x-kubernetes-preserve-unknown-fields': true };
/** A rule cannot read a field that has no type. */
const TYPED_TEXT = { 'x-kubernetes-preserve-unknown-fields': undefined, 'x-kubernetes-int-or-string': true };

/** One of `kubectl get`. It shows the status field of its name, unless another path is given. */
function column(name: string, type = 'integer', jsonPath = `.status.${name.toLowerCase()}`): object {
  return { name, type, jsonPath };
}

const PHASE = column('Phase', 'string');
const LAST_COLUMNS = [column('Age', 'date', '.metadata.creationTimestamp'), column('Reason', 'string')];
const PRESENTATION: Record<SourcedKind, { shortName: string; columns: object[] }> = {
  Job: { shortName: 'mjob', columns: [PHASE, column('Attempt'), column('Retries', 'integer', '.status.retriesLeft')] },
  InstanceSet: { shortName: 'mset', columns: [column('Ready'), column('Updated')] },
  Pool: { shortName: 'mpool', columns: [column('Total'), column('Allocated'), column('Available')] },
  Claim: { shortName: 'mclaim', columns: [column('Pool', 'string', '.spec.pool'), PHASE, column('Ready')] },
};

/**
 * The field of the spec that `kubectl scale` sets. A disruption budget with `maxUnavailable` needs one of whatever owns
 * pods. A claim owns none, and fewer `replicas` would give none back.
 */
const SCALED: Partial<Record<SourcedKind, string>> = {
  Job: 'replicas',
  InstanceSet: 'instances',
  Pool: 'capacity.poolMin',
};
const SCALE_STATUS = {
  replicas: z.int().describe('Its instances, or else its pods'),
  selector: z.string().describe('Selects one pod for each of those'),
};
/** The API server estimates the cost of a rule from this. */
const MOST_CONDITIONS = 16;

/**
 * Keeps what a structural schema can say. Muster checks the rest, and fills in the defaults, some of which depend on
 * other fields. `checks` is false for a status, which is only described.
 */
function structural(schema: JsonSchema | boolean | undefined, checks: boolean): object {
  if (typeof schema !== 'object') return ANYTHING;
  const { description, properties, additionalProperties: others, items, anyOf } = schema;
  const choices = anyOf?.filter(({ type }) => type !== 'null');
  if (choices?.length === 1) return { description, ...structural(choices[0], checks) };
  const [type, ...otherTypes] = [schema.type ?? []].flat().filter((each) => each !== 'null');
  if (type === undefined || otherTypes.length > 0) return { description, ...ANYTHING };

  const [minimum, maximum] = [schema.minimum, schema.maximum].map((bound) =>
    Math.abs(bound ?? 0) < Number.MAX_SAFE_INTEGER ? bound : undefined,
  );
  const { required, maxItems, maxLength, format } = schema;
  const rules = { required, enum: schema.enum, minimum, maximum, maxItems, maxLength, format };
  const fields = Object.entries(properties ?? {}).map(([name, field]): [string, object] => [
    name,
    structural(field, checks),
  ]);
  return {
    description,
    type,
    ...(checks && rules),
    ...(type === 'array' && { items: structural(items as JsonSchema, checks) }),
    ...(properties && { properties: Object.fromEntries(fields), ...(others && ANYTHING) }),
    ...(type === 'object' && !properties && { additionalProperties: structural(others, checks) }),
  };
}

function defaultOf(schema: JsonSchema | boolean | undefined): unknown {
  return typeof schema === 'object' ? schema.default : undefined;
}

/** Adds to the schema of one of its fields, if it has that. */
function withField(schema: { properties?: Record<string, object> }, name = '', added: object): object {
  const field = schema.properties?.[name];
  return field ? { ...schema, properties: { ...schema.properties, [name]: { ...field, ...added } } } : schema;
}

export function definitionOf(kind: SourcedKind): object {
  const { plural, manifest, schema } = kinds[kind];
  const { shortName, columns } = PRESENTATION[kind];
  const [group, version] = API_VERSION.split('/');
  const scaled = SCALED[kind];
  const status = (schema.shape.status as z.ZodObject).extend({
    observedGeneration: z.int().describe("The object's generation that this describes"),
    conditions: z.array(conditionSchema),
    ...(scaled && SCALE_STATUS),
  });
  const given = z.toJSONSchema(manifest.shape.spec, { io: 'input' });
  // The `scale` subresource cannot be read while its field is absent.
  const spec = withField(structural(given, true), scaled, { default: defaultOf(given.properties?.[scaled ?? '']) });
  const properties = {
    spec: withField(spec, 'pool', TYPED_TEXT),
    status: {
      ...withField(structural(z.toJSONSchema(status), false), 'conditions', { maxItems: MOST_CONDITIONS }),
      // So that an object which Muster has yet to see does not pass for done.
      default: { observedGeneration: 0 },
    },
  };
  const scale = scaled && {
    specReplicasPath: `.spec.${scaled}`,
    statusReplicasPath: '.status.replicas',
    labelSelectorPath: '.status.selector',
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural, singular: kind.toLowerCase(), shortNames: [shortName], categories: ['muster'] },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {}, scale },
          additionalPrinterColumns: [...columns, ...LAST_COLUMNS],
          schema: {
            openAPIV3Schema: {
              type: 'object',
              required: ['spec'],
              properties,
              'x-kubernetes-validations': EDIT_RULES[kind],
            },
          },
        },
      ],
    },
  };
}
