export function qualifiedName({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}/${name}`;
}

export function endpointOf(address: string, port: number): string {
  return `${address} ${port}`;
}

export function oldestFirst(a: { createdAt: number; name: string }, b: { createdAt: number; name: string }): number {
  return a.createdAt - b.createdAt || Number(a.name > b.name) - Number(a.name < b.name);
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString();
}
