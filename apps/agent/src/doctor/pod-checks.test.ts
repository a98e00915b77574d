import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { Command } from 'commander';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { addProbeOptions, type ProbeFlags } from '../options.ts';
import { examinePodUser } from './pod-checks.ts';

const DAEMON_GID = 1;
const OK = { status: 'ok', text: 'pods run as nobody, who can open every chip' };

function findingsWith(modes: Record<string, number>) {
  const root = mkdtempSync(join(tmpdir(), 'muster-root-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  chmodSync(root, 0o755);
  for (const [name, mode] of Object.entries({ davinci0: 0o666, ...modes })) {
    const file = join(root, 'dev', name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, '');
    chownSync(file, 0, DAEMON_GID);
    chmodSync(file, mode);
  }
  // Relative, as a user may give it, while the check runs in another folder.
  const command = new Command();
  addProbeOptions(command);
  const cwd = vi.spyOn(process, 'cwd').mockReturnValue(dirname(root));
  const { hostRoot } = command.parse(['--host-root', basename(root)], { from: 'user' }).opts<ProbeFlags>();
  cwd.mockRestore();
  return examinePodUser('nobody', 'ascend', hostRoot).map((each) => ({
    ...each,
    text: each.text.replaceAll(root, ''),
  }));
}

describe.runIf(process.getuid?.() === 0)("the pod user's access to device files", () => {
  test('is in order where only what a healthy host keeps for root is closed', () => {
    const closed = ['infiniband/umad0', 'infiniband/issm0', 'upgrade', 'log_drv', 'dvpp_cmdlist'];
    const open = { 'infiniband/uverbs0': 0o666, 'infiniband/rdma_cm': 0o666, svm0: 0o666 };
    expect(findingsWith({ ...open, ...Object.fromEntries(closed.map((name) => [name, 0o600])) })).toEqual([OK]);
  });

  test.each(['infiniband/uverbs0', 'infiniband/rdma_cm', 'uburma/udma0', 'ummu/tid'])('is a warning for %s', (name) => {
    const text = `pods cannot use RDMA, as nobody cannot open /dev/${name}; add it to the group daemon`;
    expect(findingsWith({ [name]: 0o660 })).toEqual([OK, { status: 'warning', text }]);
  });

  test("is a problem for a board's memory device", () => {
    expect(findingsWith({ svm0: 0o600 })).toMatchObject([
      { status: 'problem', text: expect.stringContaining('/dev/svm0; let') },
    ]);
  });
});
