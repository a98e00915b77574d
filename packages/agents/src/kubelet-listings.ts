import type { KubeletListing } from '@muster/model';

/** What each host's agent last said of its node's pods. It is not stored, as each connection repeats it. */
export class KubeletListings {
  readonly #latest = new Map<string, KubeletListing>();
  readonly #listeners: ((host: string) => void)[] = [];

  /** From its latest connection, which may have closed. Undefined until it has said, which an older agent never does. */
  of(host: string): KubeletListing | undefined {
    return this.#latest.get(host);
  }

  onListed(listener: (host: string) => void): void {
    this.#listeners.push(listener);
  }

  note(host: string, listing: KubeletListing): void {
    this.#latest.set(host, listing);
    for (const listener of this.#listeners) listener(host);
  }

  forget(host: string): void {
    this.#latest.delete(host);
  }
}
