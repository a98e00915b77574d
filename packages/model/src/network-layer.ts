import * as z from 'zod';

const shortText = z.string().max(64);

/** An Ascend 950's addresses on one of its networks. */
export const networkLayerSchema = z.object({
  /** 0 joins a host's chips, 1 a super-pod's; 2 is UB over Ethernet, and 3 is RoCE. */
  layer: z.int().min(0).max(3),
  /** Which network of that layer it is. Left out for one that is the host's own, or the whole cluster's. */
  instance: shortText.optional(),
  addresses: z
    .array(
      z.object({
        type: z.enum(['EID', 'IPV4', 'IPV6']),
        address: shortText,
        /** Each as `DIE/PORT`, or `d2h` for the way through the host. */
        ports: z.array(shortText).max(16),
        plane: shortText,
      }),
    )
    .max(32),
});
export type NetworkLayer = z.infer<typeof networkLayerSchema>;

/** Whether an Ascend model is a 950, by either of its names. */
export function hasNetworkLayers(model: string): boolean {
  return /^(Ascend ?)?(950|910_95)/i.test(model);
}
