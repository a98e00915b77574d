// What an agent does for one of Muster's pods that its node's kubelet runs: it keeps the log, and may deliver an upload
// and watch for progress.
import * as z from 'zod';
import { idSchema, nameSchema } from './common.ts';
import { uploadHashSchema } from './inputs.ts';
import { limits } from './limits.ts';
import { progressSchema } from './template.ts';

/** The `AGENT_LEVEL` from which agents do so. */
export const BRIEFED_LEVEL = 4;
/** The emptyDir that holds a pod's own files, and the folder in it that an upload becomes. */
export const POD_VOLUME = 'muster-pod';
export const UPLOAD_FOLDER = 'work';

/** By volume, the files of a gang that an agent writes when they are too large for a ConfigMap. */
export const GANG_FILES = { 'muster-peers': 'peers.json', 'muster-ranks': 'hccl.json' } as const;
export type GangVolume = keyof typeof GANG_FILES;

/** `packed` is Brotli, in base 64. */
const gangFileSchema = z.object({ volume: z.enum(['muster-peers', 'muster-ranks']), packed: z.string() });
export type GangFile = z.infer<typeof gangFileSchema>;

/** These become parts of paths on the host. */
const objectNameSchema = z.string().regex(/^[a-z0-9][-a-z0-9.]{0,252}$/);
const containerIdSchema = z.string().regex(/^[0-9a-f]{32,128}$/);

export const podBriefSchema = z.object({
  id: idSchema,
  uid: z.guid(),
  namespace: nameSchema,
  name: objectNameSchema,
  /** That of the program. A placeholder has none, and only fetches its upload. */
  container: objectNameSchema.optional(),
  /** The runtime's id of that container, while it runs and has not been told to stop. */
  runningId: containerIdSchema.optional(),
  /** The program will write no more. */
  ended: z.boolean(),
  /** It has `secretEnv`, so no output may leave the host unless the values are known there. */
  masked: z.boolean(),
  /** It has secrets that Muster does not know, so no output may be stored with its exit. */
  withholdsTail: z.boolean(),
  upload: uploadHashSchema.optional(),
  /** The runtime's id of the init container that waits for the upload, while that runs. */
  waitingId: containerIdSchema.optional(),
  files: z.array(gangFileSchema).optional(),
  /** `file` is absolute, in the container. */
  progress: progressSchema.extend({ file: z.string() }).optional(),
});
export type PodBrief = z.infer<typeof podBriefSchema>;

export const briefAnswerSchema = z.object({
  /** Why the agent could not take it in. */
  trouble: z.string().max(1024).optional(),
  /** Of a pod that has ended, if the agent has its log. */
  logTail: z.string().max(limits.logTailBytes).optional(),
});
export type BriefAnswer = z.infer<typeof briefAnswerSchema>;

export const podNewsSchema = z.object({
  id: idSchema,
  /** Why it has not been given its upload. The agent goes on trying. */
  undelivered: z.string().max(1024).optional(),
  /** As in a pod's report. */
  stalledMs: z.number().min(0).optional(),
});
export type PodNews = z.infer<typeof podNewsSchema>;

/** A user's command in a container. Kubernetes would leave it running if the coordinator died. */
export const guardedCommandSchema = z.object({
  containerId: containerIdSchema,
  /** Its process group, as the container numbers it. */
  groupId: z.int().min(2),
});
export type GuardedCommand = z.infer<typeof guardedCommandSchema>;

export function isContainerId(text: string): boolean {
  return containerIdSchema.safeParse(text).success;
}
