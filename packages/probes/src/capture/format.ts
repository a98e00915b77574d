import * as z from 'zod';

export const CAPTURE_FORMAT = 'muster-capture/1';

const callSchema = z.object({
  tool: z.string(),
  /** Parted by blanks. */
  args: z.string(),
  stdout: z.string(),
  stderr: z.string(),
  status: z.int().nullable(),
  /** How it ended, unless with status 0. */
  failure: z.string().nullable(),
  /** Why there is no output. */
  error: z.string().optional(),
});
export type Call = z.infer<typeof callSchema>;

/** What a host's probes were told, before they made anything of it. What was absent is left out. */
export const captureSchema = z.object({
  format: z.literal(CAPTURE_FORMAT),
  agentVersion: z.string(),
  vendor: z.enum(['ascend', 'tpu', 'nvidia']).nullable(),
  tools: z.array(z.string()),
  calls: z.array(callSchema),
  files: z.record(z.string(), z.string()),
  folders: z.record(z.string(), z.array(z.string())),
  links: z.record(z.string(), z.string()),
  present: z.array(z.string()),
  /** Of the processes on chips, those that were parts of pods. */
  podPids: z.array(z.int()),
  /** The kernel's lines about hardware, oldest first. */
  kernelLog: z.array(z.string().max(1000)),
});
export type Capture = z.infer<typeof captureSchema>;
