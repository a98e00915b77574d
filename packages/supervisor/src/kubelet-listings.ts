import type { KubeletListing } from '@muster/model';

/** The agent's view of its node's kubelet. */
export interface Kubelet {
  /** Gives the first listing, and another whenever it may have changed, until the function that it returns is called. */
  watch(onListing: (listing: KubeletListing) => void): () => void;
}

/** Tells the coordinator of the node's pods: on each connection that asks for them, and after each change. */
export class KubeletListings {
  readonly stop: () => void;
  readonly #send: (listing: KubeletListing) => void;
  #latest: KubeletListing | undefined;
  #isWanted = false;

  constructor(kubelet: Kubelet, send: (listing: KubeletListing) => void) {
    this.#send = send;
    this.stop = kubelet.watch((listing) => {
      if (JSON.stringify(listing) === JSON.stringify(this.#latest)) return;
      this.#latest = listing;
      this.#tell();
    });
  }

  get latest(): KubeletListing | undefined {
    return this.#latest;
  }

  setWanted(isWanted: boolean): void {
    this.#isWanted = isWanted;
    this.#tell();
  }

  #tell(): void {
    if (this.#isWanted && this.#latest) this.#send(this.#latest);
  }
}
