import { DAY_MS, HOUR_MS } from '@muster/model';
import { describe, expect, test, vi } from 'vitest';
import { TestMachine } from '../test-machine.ts';
import { KernelLog } from './kernel-log.ts';
import { KERNEL_TABLE } from './kernel-table.ts';

const READ_ONLY = 'EXT4-fs (sda1): Remounting filesystem read-only';
const MLX5 = 'mlx5_core 0000:4b:00.1: ';
const PORT = 'pcieport 0000:40:01.1: ';
const open = (machine: TestMachine) => new KernelLog(machine, machine.path('memory'));

/** What a host has after these lines: at once, and two days later. */
async function effectOf(lines: string, machine = new TestMachine()): Promise<string> {
  const log = open(machine);
  machine.kernelSays(...lines.split('\n'));
  const severities = new Set((await log.run()).map(({ severity }) => severity));
  machine.skippedMs += 2 * DAY_MS;
  if ((await log.run()).length > 0) return 'lasting';
  return severities.has('Degraded') ? 'passing' : severities.has('Note') ? 'noted' : 'ignored';
}

const LINES = {
  lasting: [
    `${PORT}AER: Uncorrectable (Fatal) error message received from 0000:41:00.0`,
    `${PORT}AER: Multiple Uncorrected (Fatal) error received: id=4100`,
    'nvme 0000:41:00.0: AER: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible, (Unregistered Agent ID)',
    `${PORT}DPC: containment event, status:0x1f01: unmasked uncorrectable error detected`,
    'dpc 0000:40:01.1:pcie010: DPC containment event, status:0x1f11 source:0x0000',
    `${PORT}AER: Device recovery failed`,
    '{3}[Hardware Error]: event severity: fatal',
    'EDAC MC2: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x5f2a1 offset:0x0 grain:32)',
    'mce: Uncorrected hardware memory error in user-access at 5f2a1000',
    'Memory failure: 0x5f2a1: recovery action for dirty LRU page: Recovered',
    'Memory failure: 0x5f2a1: Sending SIGBUS to python:771 due to hardware memory corruption',
    'mce: [Hardware Error]: CPU 17: Machine Check Exception: 7 Bank 1: bd80000000100134',
    '[Hardware Error]: Uncorrected, software restartable error.',
    `${MLX5}poll_health:1002:(pid 0): device's health compromised - reached miss count`,
    `${MLX5}poll_health:971:(pid 0): Fatal error 1 detected`,
    `${MLX5}print_health_info:447:(pid 0): synd 0x8: unrecoverable hardware error`,
    `${MLX5}wait_func:1180:(pid 52): CREATE_QP(0x500) timeout. Will cause a leak of a command resource`,
    'mlx4_core 0000:4b:00.0: Internal error detected:',
    'hns3 0000:7d:00.0: Reset fail!',
    'hisdk3 0000:85:00.0: [COMM]Heart lost report received, func_id: 0',
    'bnxt_en 0000:4b:00.0 ens2f0np0: Firmware reset aborted, rc = -16',
    'ice 0000:4b:00.0: Rebuild failed, unload and reload driver',
    "efa 0000:4b:00.0 rdmap75s0: The device didn't send any completion for admin cmd REG_MR(7) status 0",
    'ena 0000:00:05.0: Reset attempt failed. Can not reset the device',
    'gvnic 0000:00:0c.0: Reset failed! !!! DISABLING ALL QUEUES !!!',
    'nvme nvme2: Disabling device after reset failure: -19',
    'nvme nvme2: Removing after probe failure status: -19',
    'sd 0:2:1:0: Device offlined - not ready after error recovery',
    'md/raid0md127: Disk failure on nvme2n1 detected, failing array.',
    'md/raid:md0: Cannot continue operation (2/4 failed).',
    'megaraid_sas 0000:18:00.0: Reset failed, killing adapter scsi0.',
    'mpt3sas_cm0: SAS host is non-operational !!!!',
    READ_ONLY,
    'Aborting journal on device dm-2-8.',
    'BTRFS info (device nvme0n1p3: state EA): forced readonly',
    'XFS (md0): Log I/O Error (0x2) detected at xlog_ioend_work+0x6e/0x70 [xfs] (fs/xfs/xfs_log.c:1377).  Shutting down filesystem.',
    'XFS (sdc): Corruption of in-memory data detected.  Shutting down filesystem',
    'XFS (sdc): Filesystem has been shut down due to log error (0x2).',
    `${MLX5}Fatal error 3 detected\n${MLX5}health recovery succeeded\n${MLX5}Fatal error 1 detected`,
    `${MLX5}Fatal error 1 detected\nmlx5_core 0000:4b:00.0: health recovery succeeded`,
    `${READ_ONLY}\nEXT4-fs (sdb1): mounted filesystem with ordered data mode`,
  ],
  passing: [
    `${PORT}pciehp: Slot(7): Link Down`,
    '[Hardware Error]: event severity: fatal',
    'watchdog: Watchdog detected hard LOCKUP on cpu 9',
    `${MLX5}print_health_info:431:(pid 0): Health issue observed, firmware internal error, severity(3) ERROR:`,
    `${MLX5}print_health_info:386:(pid 0): synd 0x1: firmware internal error`,
    'ena 0000:00:05.0 eth0: Keep alive watchdog timeout.',
    'Buffer I/O error on dev sdb, logical block 0, async page read',
    'blk_update_request: critical medium error, dev sdb, sector 4096 op 0x0:(READ) flags 0x0',
    'I/O error, dev nvme1n1, sector 8 op 0x1:(WRITE) flags 0x800 phys_seg 1 prio class 2',
    'block nvme1n1: no available path - failing I/O',
    'nvme nvme0: I/O 12 QID 3 timeout, reset controller',
    'nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff',
    'EXT4-fs error (device sda1): ext4_lookup:1855: inode #12: comm ls: deleted inode referenced: 99',
    'XFS (sdc): Metadata CRC error detected at xfs_agf_read_verify+0x8e/0x110 [xfs], xfs_agf block 0x1',
    '[ascend] [ERROR] [soft_fault] [hb_judge 212] <kworker/u8:1:90,90> Heartbeat lost! (device_id=3; old_count=7; current_count=7)',
    'accel accel2: Device reported as unhealthy.',
    'NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!',
    `${MLX5}poll_health:971:(pid 0): Fatal error 3 detected\n${MLX5}mlx5_health_try_recover:352:(pid 9): health recovery succeeded`,
    `${PORT}AER: Uncorrected (Fatal) error received: 0000:40:01.1\n${PORT}AER: device recovery successful`,
    'XFS (sdc): Log I/O Error Detected.  Shutting down filesystem\nXFS (sdc): Ending recovery (logdev: internal)',
  ],
  noted: [
    `${PORT}AER: Corrected error received: 0000:41:00.0`,
    `${PORT}PCIe Bus Error: severity=Correctable, type=Physical Layer, (Receiver ID)`,
    `${PORT}AER: Uncorrected (Non-Fatal) error received: 0000:41:00.0\n${PORT}AER: device recovery failed`,
    '{1}[Hardware Error]: event severity: corrected\n{1}[Hardware Error]:   device_id: 0000:41:00.0',
    'BERT: Error records from previous boot:\n[Hardware Error]: event severity: fatal',
    'EDAC MC0: 3 CE memory scrubbing error on CPU_SrcID#0_MC#0_Chan#2_DIMM#0',
    'mce: [Hardware Error]: Machine check events logged',
    'mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 6: ee2000000040110a',
    `${MLX5}mlx5_pcie_event:299:(pid 9): Detected insufficient power on the PCIe slot (27W).`,
    `${MLX5}Health issue observed, firmware internal error, severity(5) NOTICE:\n${MLX5}synd 0x1: firmware internal error`,
    'ice 0000:4b:00.0 eth2: NETDEV WATCHDOG: CPU: 3: transmit queue 9 timed out 5120 ms',
    'md/raid1:md0: Disk failure on sdb1, disabling device.',
    'nvme nvme0: I/O 12 QID 3 timeout, aborting',
    'NVRM: GPU 0000:41:00.0: RmInitAdapter failed! (0x62:0x40:1860)',
    'watchdog: BUG: soft lockup - CPU#3 stuck for 23s! [python:41]',
    'INFO: task npu-smi:77 blocked for more than 120 seconds.',
    'Out of memory: Killed process 41 (python)',
    'Memory cgroup out of memory: Killed process 41 (EDAC MC0: 1 UE ) total-vm:1kB',
  ],
  ignored: [
    `${PORT}AER: enabled with IRQ 31`,
    `${PORT}DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+ SwTrigger+ RP PIO Log 4, DL_ActiveErr+`,
    `${PORT}pciehp: Slot(7): Link Down/Up ignored (recovered by DPC)`,
    `${PORT}pciehp: Slot(7): Card not present`,
    'EDAC MC0: Giving out device to module skx_edac controller Skylake Socket#0 IMC#0: DEV 0000:3a:0a.0 (INTERRUPT)',
    'soft offline: 0x5f2a1: invalidated',
    'mlx5_core 0000:4b:00.1 ens1f1np1: Link down',
    `${MLX5}Port module event: module 1, Cable unplugged`,
    `${MLX5}mlx5_cmd_out_err:838:(pid 7): ACCESS_REG(0x805) op_mod(0x1) failed, status bad resource(0x5), syndrome (0x305684), err(-22)`,
    'nvme nvme0: Shutdown timeout set to 10 seconds',
    'critical target error, dev sda, sector 2048 op 0x9:(WRITE_ZEROES) flags 0x800',
    'blk_update_request: I/O error, dev fd0, sector 0 op 0x0:(READ)',
    'Buffer I/O error on dev loop3, logical block 0, async page read',
    'XFS (sdc): Unmounting Filesystem',
    'XFS (sdc): User initiated shutdown received.',
    'XFS (loop4): Log I/O Error Detected.  Shutting down filesystem',
    'Aborting journal on device nbd0-8.',
    'EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro',
    'EXT4-fs (sda1): error count since last fsck: 2',
    'sd 9:0:0:0: [sda] Attached SCSI removable disk\nsd 9:0:0:0: rejecting I/O to offline device\n' + READ_ONLY,
    'XFS (sdc): [41]: segfault at 0 ip 00007f01 sp 00007ffd error 4 in Shutting down filesystem[7f00+1000]',
    'EDAC MC0: 1 UE  (41) used greatest stack depth: 10496 bytes left',
    'audit: type=1400 audit(1.2:3): apparmor="DENIED" name="/tmp/Remounting filesystem read-only"',
  ],
};

describe.each(Object.entries(LINES))('%s', (effect, examples) => {
  test.each(examples)('%s', async (lines) => expect(await effectOf(lines)).toBe(effect));
});

test('no two rows share a name, and a row is part only of rows that exist', () => {
  const names = KERNEL_TABLE.map(({ name }) => name);
  expect(names).toEqual([...new Set(names)]);
  expect(names).toEqual(expect.arrayContaining(KERNEL_TABLE.flatMap(({ partOf = [] }) => partOf)));
});

test('a program can neither speak for the kernel nor silence it, through /dev/kmsg or the names that it chooses', () => {
  const machine = new TestMachine();
  const xid = 'NVRM: Xid (PCI:0000:41:00): 79, pid=9, name=[9]: segfault, gone';
  const records = [
    `12,0,1,-;${READ_ONLY}`,
    `8,1,1,-;${xid}`,
    `6,2,1,-;NVRM: [9]: segfault at 0 ip 1 sp 2 error 4 in ${xid}[7f00+1000]`,
    `6,3,1,-;oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/${xid}`,
    `7,4,1,-;${xid}`,
  ];
  machine.write('dev/kmsg', `${records.join('\n')}\n`);
  machine.write('memory', JSON.stringify({ bootId: 'another', sequence: 0, lines: [] }));
  const log = open(machine);
  log.catchUp();
  expect(log.lines.map(({ id }) => id)).toEqual(['first-boot/4']);
});

describe('a disk that is only visiting', () => {
  const USB = '../../devices/pci0000:00/0000:00:14.0/usb2/2-1/2-1:1.0/host9/target9:0:0/9:0:0:0/block/sda';

  test('is known by its bus, even once it has been pulled out, until another disk takes its name', async () => {
    const machine = new TestMachine();
    machine.link('sys/class/block/sda', USB);
    const log = open(machine);
    machine.remove('sys/class/block');
    machine.kernelSays(READ_ONLY, 'sd 9:0:0:0: Device offlined - not ready after error recovery');
    expect(await log.run()).toEqual([]);
    machine.kernelSays('sd 0:0:1:0: [sda] Attached SCSI disk', READ_ONLY);
    expect(await log.run()).toHaveLength(1);
  });

  test.each([
    [['loop1'], 'ignored'],
    [['loop1', 'nvme0n1'], 'lasting'],
  ])('may be a volume, as one on %j is %s', async (beneath, effect) => {
    const machine = new TestMachine();
    for (const name of beneath) machine.write(`sys/class/block/dm-7/slaves/${name}`, '');
    expect(await effectOf('XFS (dm-7): Log I/O Error Detected.  Shutting down filesystem', machine)).toBe(effect);
  });
});

describe('a lasting condition', () => {
  test('outlives the agent and any storm of corrected errors, but not the boot', async () => {
    const machine = new TestMachine();
    const log = open(machine);
    const storm = Array.from({ length: 600 }, (_, at) => `${(0x1000 + at).toString(16)}:41:00.0`);
    machine.kernelSays(READ_ONLY, ...storm.map((address) => `${PORT}AER: Corrected error received: ${address}`));
    log.catchUp();
    expect(log.lines.length).toBeLessThan(300);
    machine.skippedMs += 30 * DAY_MS;
    expect(await open(machine).run()).toMatchObject([{ severity: 'Degraded', message: READ_ONLY }]);
    machine.write('proc/sys/kernel/random/boot_id', 'second-boot');
    machine.write('dev/kmsg', '');
    expect(await open(machine).run()).toEqual([]);
  });

  test('is released with its earlier lines, for good, but not with a later one or another kind', async () => {
    const machine = new TestMachine();
    const log = open(machine);
    const releaseIdOf = async () => (await log.run()).find(({ name }) => name === 'kernel/read-only')?.releaseId ?? '';
    machine.kernelSays(READ_ONLY.replace('sda1', 'sdb1'), READ_ONLY, `${MLX5}Fatal error 1 detected`);
    const seen = await releaseIdOf();
    machine.skippedMs += HOUR_MS;
    machine.kernelSays(READ_ONLY);
    const later = await releaseIdOf();
    log.release(seen);
    expect(await releaseIdOf()).toBe(later);
    log.release(later);
    expect(await open(machine).run()).toMatchObject([{ name: 'kernel/adapter-failed' }]);
  });
});

describe('the log', () => {
  test('asks to be run when a line stops new work, and not for a note or for the same fault again', async () => {
    const machine = new TestMachine();
    const onFaults = vi.fn();
    const log = new KernelLog(machine, machine.path('memory'), onFaults);
    const calls = [];
    for (const line of ['Out of memory: Killed process 41 (python)', READ_ONLY, READ_ONLY.replace('sda', 'sdb')]) {
      machine.kernelSays(line);
      log.catchUp();
      await new Promise<void>((resolve) => machine.clock.after(0, resolve));
      calls.push(onFaults.mock.calls.length);
      await log.run();
    }
    expect(calls).toEqual([0, 1, 1]);
  });

  test.each([
    ['nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Fatal, Link 30 LTSSM Fault Up', ['kernel/nvswitch-fatal']],
    [`${MLX5}Fatal error 1 detected`, ['kernel/adapter-failed']],
    [`${MLX5}Fatal error 1 detected\n${MLX5}health recovery succeeded`, []],
    [`${PORT}AER: Uncorrected (Non-Fatal) error received: 0000:41:00.0\n${PORT}AER: Device recovery failed`, []],
    ['Buffer I/O error on dev sda1, logical block 7\nNVRM: Xid (PCI:0000:1a:00): 48, double bit error', []],
  ])('hardware that failed for good before the first start counts: %s', async (lines, names) => {
    const machine = new TestMachine();
    machine.kernelSays(...lines.split('\n'));
    for (const _start of [1, 2]) {
      const log = open(machine);
      expect((await log.run()).map(({ name }) => name)).toEqual(names);
      expect(log.lines).toHaveLength(names.length);
    }
  });

  test('other lines from before the first start never count; later ones count once, even if no agent was running', async () => {
    const machine = new TestMachine();
    machine.kernelSays(READ_ONLY);
    expect(await open(machine).run()).toEqual([]);
    expect(await open(machine).run()).toEqual([]);
    machine.kernelSays(READ_ONLY, READ_ONLY);
    for (let restarts = 0; restarts < 2; restarts++) {
      const log = open(machine);
      expect(await log.run()).toHaveLength(1);
      expect(log.lines).toMatchObject([{ id: 'first-boot/1' }]);
      machine.skippedMs += 60_000;
    }
  });

  test("after a reboot the new boot's lines count from its start", async () => {
    const machine = new TestMachine();
    machine.kernelSays('one', 'two', 'three');
    open(machine);
    machine.write('proc/sys/kernel/random/boot_id', 'second-boot');
    machine.write('dev/kmsg', `3,0,1,-;${READ_ONLY}\n`);
    expect(await open(machine).run()).toMatchObject([{ name: 'kernel/read-only' }]);
  });

  test('one that cannot be read is only noted', async () => {
    const machine = new TestMachine();
    machine.remove('dev/kmsg');
    expect(await open(machine).run()).toMatchObject([{ severity: 'Note', message: expect.stringContaining('ENOENT') }]);
  });
});

test.each([
  'Aborting journal on device sdc-8.\nEXT4-fs (sdc): Remounting filesystem read-only\nEXT4-fs (sdc): unmounting filesystem.',
  'XFS (dm-7): Log I/O Error Detected. Shutting down filesystem\nXFS (dm-7): Unmounting Filesystem',
])('a broken file system that has been unmounted passes: %s', async (lines) => {
  expect(await effectOf(lines)).toBe('passing');
});
