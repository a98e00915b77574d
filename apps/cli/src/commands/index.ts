import { KIND_PLURALS } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';

type Loader = () => Promise<(program: CliCommand) => void>;

/** In the order of the help. Each adds the command that it is named after, and perhaps some related ones. */
const LOADERS: Record<string, Loader> = {
  demo: async () => (await import('./demo.ts')).addDemo,
  serve: async () => (await import('./serve.ts')).addServe,
  install: async () => (await import('./install.ts')).addInstall,
  host: async () => (await import('./host.ts')).addHost,
  ssh: async () => (await import('./ssh.ts')).addSsh,
  run: async () => (await import('./run.ts')).addRun,
  apply: async () => (await import('./apply.ts')).addApply,
  upload: async () => (await import('./upload.ts')).addUpload,
  uploads: async () => (await import('./uploads.ts')).addUploads,
  secret: async () => (await import('./secret.ts')).addSecret,
  get: async () => (await import('./resources.ts')).addGet,
  describe: async () => (await import('./resources.ts')).addDescribe,
  why: async () => (await import('./queue.ts')).addWhy,
  capacity: async () => (await import('./queue.ts')).addCapacity,
  simulate: async () => (await import('./simulate.ts')).addSimulate,
  delete: async () => (await import('./resources.ts')).addDelete,
  logs: async () => (await import('./logs.ts')).addLogs,
  exec: async () => (await import('./exec.ts')).addExec,
  wait: async () => (await import('./wait.ts')).addWait,
  watch: async () => (await import('./watch.ts')).addWatch,
  status: async () => (await import('./status.ts')).addStatus,
  top: async () => (await import('./status.ts')).addTop,
  events: async () => (await import('./events.ts')).addEvents,
  report: async () => (await import('./report.ts')).addReport,
  claim: async () => (await import('./claim.ts')).addClaim,
  faults: async () => (await import('./fault.ts')).addFaults,
  fault: async () => (await import('./fault.ts')).addFault,
  cordon: async () => (await import('./cordon.ts')).addCordon,
  automation: async () => (await import('./automation.ts')).addAutomation,
  breaker: async () => (await import('./automation.ts')).addBreaker,
  teardown: async () => (await import('./teardown.ts')).addTeardown,
  'leave-cluster': async () => (await import('./leave-cluster.ts')).addLeaveCluster,
  login: async () => (await import('./login.ts')).addLogin,
  token: async () => (await import('./token.ts')).addToken,
  audit: async () => (await import('./events.ts')).addAudit,
  backup: async () => (await import('./backup.ts')).addBackup,
  confirm: async () => (await import('./confirm.ts')).addConfirm,
  completion: async () => {
    const { addCompletion } = await import('@muster/service');
    return (program) => addCompletion(program, { kind: KIND_PLURALS });
  },
};

/** Adds the command of this name, or all of them for any other word. Loading the rest would slow its start. */
export async function addCommands(program: CliCommand, name: string | undefined): Promise<void> {
  const loaders = Object.entries(LOADERS);
  const named = loaders.find(([each]) => each === name);
  for (const [, load] of named ? [named] : loaders) (await load())(program);
}
