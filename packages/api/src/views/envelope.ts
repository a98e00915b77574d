import { timeOf } from '@muster/fleet';
import { API_VERSION, type Kind, type Labels, type Resource } from '@muster/model';

type Stored = { id: string; labels?: Labels; createdAt: number } & (
  { namespace: string; name: string } | { uid: string }
);

/** The fields that every kind begins with. A record in a namespace is stored by its UID, and any other by its name. */
export function envelope<K extends Kind>(
  kind: K,
  record: Stored,
): { kind: K } & Pick<Resource, 'apiVersion' | 'metadata'> {
  const { id, labels = {} } = record;
  const createdAt = timeOf(record.createdAt);
  const metadata =
    'namespace' in record
      ? { name: record.name, namespace: record.namespace, labels, uid: id, createdAt }
      : { name: id, labels, uid: record.uid, createdAt };
  return { apiVersion: API_VERSION, kind, metadata };
}
