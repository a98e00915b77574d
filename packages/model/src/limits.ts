import { KIB, MIB } from './units.ts';

/** Input past any of these is refused. docs/api.md lists them for users. */
export const limits = {
  /** An HTTP request body, and so a manifest file. */
  bodyBytes: 4 * MIB,
  /** A body on a route that needs no user's token: signing in, and joining. */
  openBodyBytes: 16 * KIB,
  /** Of a body or a frame. The fields are those of one mapping. */
  jsonDepth: 100,
  jsonValues: 400_000,
  jsonFields: 20_000,
  /** Large answers and snapshots that one token's clients have yet to read. */
  unreadBytes: 128 * MIB,
  /** Of each kind: watch and exec. */
  socketsPerToken: 4096,
  /** Connections that have shown no credential yet. The largest fleet may reconnect all at once. */
  strangers: 10_000,
  /** Sent on one connection without waiting for their answers. */
  pipelinedRequests: 32,
  /** One WebSocket frame from an agent. */
  agentFrameBytes: 1 * MIB,
  /** One frame to an agent: room for the peer list of the largest gang. */
  coordinatorFrameBytes: 64 * MIB,
  resourcesPerApply: 5000,
  replicas: 10_000,
  instances: 10_000,
  podsPerPool: 100_000,
  namedPorts: 8,
  mounts: 64,
  /** How long one request may wait for a claim. */
  waitSeconds: 600,
  execSeconds: 7 * 86_400,
  execsPerHost: 256,
  /** One frame of a command's input on the exec socket. */
  execFrameBytes: 1 * MIB,
  /** Of each stream, in the answer to an exec that is one request. */
  execOutputBytes: 1 * MIB,
  retries: 100,
  graceSeconds: 3600,
  progressSeconds: 7 * 86_400,
  /** A template as JSON. Linux refuses to start a program with one argument or variable of 128 KiB. */
  templateBytes: 96 * KIB,
  labels: 64,
  addressesPerHost: 64,
  chipsPerHost: 256,
  /** That a kubelet knows of: chips, and their parts. */
  devicesPerHost: 1024,
  /** Of one chip's last hour. */
  readingPoints: 122,
  codesPerChip: 32,
  /** The one-off faults in one report. */
  chipEvents: 64,
  conditionsPerHost: 64,
  /** Keeps the report of every pod on a host within one frame. */
  podsPerHost: 1000,
  /** The end of a failed pod's log that is stored with its incident. */
  logTailBytes: 4 * KIB,
  /** One read of a pod's log. Small enough not to hold up the heartbeats behind it. */
  logChunkBytes: 256 * KIB,
  /** The files of an upload, unpacked. */
  uploadBytes: 1024 * MIB,
  /** Its archive, packed or not: the files, and room for a header each. */
  archiveBytes: 1280 * MIB,
  uploadEntries: 100_000,
  uploadPathBytes: 1024,
  secretBytes: 16 * KIB,
  secretsPerTemplate: 16,
} as const;
