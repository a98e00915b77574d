/** The record with these fields, and the very same record if it has them already. */
export function amended<R extends { readonly id: string | number }>(record: R, fields: Partial<R>): R {
  for (const field in fields) {
    // Node 20 gives a literal that begins with a spread, and then adds a field, a hidden class of its own. That takes
    // 30 times as long, and slows all code that reads the result. Hence the id in front.
    if (fields[field] !== record[field]) return { id: record.id, ...(record as object), ...fields } as R;
  }
  return record;
}
