// Schema 4 gives jobs roles, pods a kind and a runtime, and spares to their job instead of a pool of its own.

/** `to` takes the value of `from`, which goes. */
function rename(table: string, from: string, to: string): string {
  return `UPDATE ${table} SET record = json_set(json_remove(record, '$.${from}'), '$.${to}', record -> '$.${from}')
    WHERE record -> '$.${from}' IS NOT NULL;`;
}

function drop(fields: string, where: string): string {
  const paths = fields.split(' ').map((field) => `'$.${field}'`);
  return `UPDATE pods SET record = json_remove(record, ${paths.join(', ')}) WHERE ${where};`;
}

function ofKind(...kinds: string[]): string {
  return `record ->> 'kind' IN ('${kinds.join("', '")}')`;
}

export const SCHEMA_4 = `
  ALTER TABLE revision ADD COLUMN committedAt REAL NOT NULL DEFAULT 0;
  UPDATE revision SET committedAt = coalesce((SELECT at FROM events ORDER BY number DESC LIMIT 1), 0);

  UPDATE jobs SET record = json_set(record, '$.roles', json_array(json_object('name', 'main', 'size', record ->> '$.spec.replicas')));
  UPDATE jobs SET record = json_set(jobs.record, '$.spareLaunch', json_object('unplaced', pools.record -> 'unplaced',
      'starved', pools.record -> 'starved', 'reason', pools.record -> 'reason', 'failure', pools.record -> 'failure'))
    FROM pools WHERE pools.record ->> 'jobId' = jobs.id;
  UPDATE pods SET record = json_set(pods.record, '$.owner.uid', pools.record ->> 'jobId')
    FROM pools WHERE pools.id = pods.record ->> '$.owner.uid' AND pools.record ->> 'jobId' IS NOT NULL;
  DELETE FROM pools WHERE record ->> 'jobId' IS NOT NULL;
  UPDATE pools SET record = json_remove(record, '$.jobId');

  DELETE FROM incidents WHERE record ->> 'jobId' NOT IN (SELECT id FROM jobs);

  UPDATE pods SET record = json_set(record,
    '$.kind', CASE WHEN record ->> 'stray' THEN 'unknown' WHEN record ->> 'foreign' IS NOT NULL THEN 'foreign'
      WHEN record ->> 'succeeds' IS NOT NULL THEN 'successor'
      ELSE '{"Job": "rank", "Spares": "spare", "Pool": "pool", "Host": "task"}' ->> (record ->> '$.owner.kind') END,
    '$.runtime', iif(record ->> 'kubernetes' IS NOT NULL OR (record ->> '$.owner.kind' != 'Host' AND EXISTS (SELECT 1 FROM hosts
      WHERE hosts.id = pods.record ->> 'host' AND hosts.record ->> '$.facts.kubernetesNode' IS NOT NULL)), 'kubernetes', 'process'));
  UPDATE pods SET record = json_set(record, '$.role', 'main') WHERE ${ofKind('rank', 'foreign')};
  UPDATE pods SET record = json_set(record, '$.hostRemovedAt', coalesce(record -> 'writtenOffAt', record -> '$.stop.since', 0))
    WHERE record ->> 'writtenOff';
  ${'node rankIndex master listed left removal crashCode marked hasStandIn'
    .split(' ')
    .map((field) => rename('pods', `foreign.${field}`, field))
    .join('')}
  ${['warmAt', 'evicted', 'stalledSince'].map((field) => drop(field, `record ->> '${field}' IS NULL`)).join('')}
  UPDATE pods SET record = json_set(record, '$.stop', json_object('reason', 'its job is gone', 'interrupted', json('true'),
      'graceMs', 0, 'since', record -> 'createdAt', 'killedAt', record -> 'createdAt'))
    WHERE ${ofKind('spare', 'successor')} AND record ->> 'stop' IS NULL AND record ->> '$.owner.uid' NOT IN (SELECT id FROM jobs);
  ${drop('stray writtenOff writtenOffAt foreign', 'true')}
  ${drop('revision holder restartBy', `NOT ${ofKind('pool')}`)}
  ${drop('succeeds', `NOT ${ofKind('successor')}`)}
  ${drop('deferred', `NOT ${ofKind('rank', 'pool')}`)}
  ${drop('warmAt evicted', `NOT ${ofKind('spare', 'successor', 'pool')}`)}
  ${rename('pods', 'holder', 'grant')}
  ${rename('pods', 'doomed', 'mustReplace')}
  ${rename('jobs', 'heldUntil', 'yieldsUntil')}
  ${rename('incidents', 'witnesses', 'involved')}
  ${rename('hosts', 'nodeWord', 'nodeStatus')}`;
