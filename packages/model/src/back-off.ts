/** A delay that starts at `firstMs` and doubles with each earlier failure, up to `longestMs`. */
export function backOffMs(earlierFailures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** earlierFailures, longestMs);
}
