import * as z from 'zod';

export const MOST_HARDWARE_IDS = 32;

/** The machine and the folder that an agent runs from. A copy of the folder has its credential, and another home. */
export const agentHomeSchema = z.object({
  /** The addresses of the machine's own network cards. */
  hardware: z.array(z.string().max(64)).max(MOST_HARDWARE_IDS),
  /** Only root can read it, and some makers give every board the same. */
  firmwareUuid: z.string().max(64).optional(),
  bootId: z.string().max(64),
  /** Agents of one boot that give the same see the same processes. */
  pidNamespace: z.string().max(64),
  /** Stays when the folder is renamed, or is part of a disk image. Any other copy has a new one. */
  folderId: z.string().max(64),
  path: z.string().max(4096),
  /** The folder that this one was copied from, while that still has the same credential. */
  copyOf: z.string().max(4096).optional(),
  /** Changes each time that an agent starts to find its pods' records gone. */
  lossId: z.string().max(64).optional(),
});
export type AgentHome = z.infer<typeof agentHomeSchema>;
