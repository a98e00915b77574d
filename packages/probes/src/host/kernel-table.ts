// What the kernel and its drivers print about the host's hardware, in the words of old and new releases.
import { FATAL_SXID, NON_FATAL_SXID } from '../nvidia/sxid.ts';

type Wording = Pick<RegExp, 'exec'>;

export interface KernelPattern {
  /** Of the condition. No two patterns share one. */
  name: string;
  /** A line proves trouble at one moment only, so none moves work. */
  severity: 'Degraded' | 'Note';
  /** What it tells of does not heal, so the condition stays until the host reboots or an operator releases it. */
  lasting?: true;
  /** Unlike other lasting lines, one from before the agent's first start is dropped: the disk check says what holds now. */
  ofFileSystem?: true;
  /** Its group `pci` or `disk` is the device at fault. An old kernel gives a PCI device's `id` on that bus's domain. */
  pattern: Wording;
  /** Says that the device works again, after which the condition passes. */
  healedBy?: Wording;
  /** If the device is a chip, or a bridge above some, they get this fault and the host no condition. */
  chipCode?: string;
  /** Soon after a line with one of these names, it only names one more device of that report. */
  partOf?: string[];
}

const re = String.raw;
const ADDRESS = re`[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\.[0-7]`;
const PCI = `(?<pci>${ADDRESS})`;
const DISK = re`(?<disk>[\w-]+)`;
const SCSI = re`sd (?<disk>[\d:]+): (\[\w+\] )?`;

/** Each form must begin the line, because further on many lines hold names that users choose. */
function line(...forms: string[]): Wording {
  const patterns = forms.map((form) => new RegExp(`^(?:${form})`));
  return { exec: (text) => patterns.find((pattern) => pattern.test(text))?.exec(text) ?? null };
}

/** One line of a driver about one of its devices, perhaps with an interface's name. */
const from = (drivers: string, text: string): string => re`(?:${drivers}) ${PCI}(?::pcie\w+| [\w.-]+)?: (?:${text})`;
const fromAny = (text: string): string => from(re`[\w-]+`, text);
/** The port that reports an error may not be where it arose. */
const received = (kind: string): string =>
  re`[\w-]+ (?<port>${ADDRESS}): (AER: )*(Multiple )?${kind} error (message )?received(:| from) (${PCI}|id=(?<id>[\da-f]{4}))`;
const aer = (kind: string): string[] => [received(kind), fromAny(`(AER: )?PCIe Bus Error: severity=${kind}`)];
const FIRMWARE = re`(\{\d+\})?\[Hardware Error\]: +`;
const ASCEND = re`\[ascend\] ?(\[[^\]]*\] ?)*(<.{0,40}?\d> )?`;

/** A network volume that was detached by force leaves nothing to repair. */
const UNMOUNTED = re`(XFS|EXT4-fs) \(${DISK}\): [Uu]nmounting [Ff]ilesystem`;

const PCIE_REPORTS = ['kernel/pcie-fatal', 'kernel/pcie-error', 'kernel/hardware-fatal', 'kernel/hardware-error'];

/** The first row that fits a line counts. */
export const KERNEL_TABLE: KernelPattern[] = [
  // PCIe
  {
    name: 'kernel/pcie-fatal',
    severity: 'Degraded',
    lasting: true,
    chipCode: 'PCIE_FATAL',
    pattern: line(
      ...aer(re`Uncorrect(ed|able) \(Fatal\)`),
      // Containment takes the link down, whatever set it off.
      fromAny('DPC:? containment event'),
    ),
    healedBy: line(fromAny('(AER: )?[Dd]evice recovery successful')),
  },
  { name: 'kernel/pcie-error', severity: 'Note', pattern: line(...aer(re`Uncorrect(ed|able) \(Non-Fatal\)`)) },
  { name: 'kernel/pcie-corrected', severity: 'Note', pattern: line(...aer('Correct(ed|able)')) },
  {
    // A driver without an error handler makes the kernel say this even of an error that left the link working.
    name: 'kernel/pcie-unrecovered',
    severity: 'Degraded',
    lasting: true,
    chipCode: 'PCIE_FATAL',
    partOf: PCIE_REPORTS,
    pattern: line(
      fromAny(re`(AER: |DPC: )?(can't recover \(|[Dd]evice recovery failed|subordinate device reset failed)`),
    ),
  },
  {
    // Someone may be swapping a disk.
    name: 'kernel/pcie-link-down',
    severity: 'Degraded',
    chipCode: 'PCIE_FATAL',
    pattern: line(fromAny(re`(pciehp: )?Slot\([^)]*\): (Link Down(?!/Up)|Power fault)`)),
  },
  {
    name: 'kernel/pcie-no-answer',
    severity: 'Note',
    chipCode: 'PCIE_FATAL',
    pattern: line(
      // A GPU's sound and USB functions can fail to wake while it works.
      from(
        re`(?!snd_|xhci|nvidia-gpu)[\w-]+`,
        re`not ready \d+ms after [\w ]+; giving up|(Unable to|can't) change power state from \w+ to D0.{0,20} inaccessible`,
      ),
    ),
  },

  // What the firmware reports, of any part
  { name: 'kernel/last-boot', severity: 'Note', pattern: line('BERT: Error records from previous boot') },
  {
    name: 'kernel/hardware-fatal',
    severity: 'Degraded',
    lasting: true,
    chipCode: 'PCIE_FATAL',
    pattern: line(re`\{\d+\}\[Hardware Error\]: event severity: fatal`),
  },
  {
    // Without a number, it is usually the last boot's.
    name: 'kernel/hardware-record',
    severity: 'Degraded',
    partOf: ['kernel/last-boot'],
    pattern: line(re`\[Hardware Error\]: event severity: fatal`),
  },
  { name: 'kernel/hardware-error', severity: 'Note', pattern: line(`${FIRMWARE}event severity: recoverable`) },
  { name: 'kernel/hardware-corrected', severity: 'Note', pattern: line(`${FIRMWARE}event severity: corrected`) },
  {
    name: 'kernel/hardware-device',
    severity: 'Note',
    partOf: ['kernel/hardware-fatal', 'kernel/hardware-error', 'kernel/hardware-corrected', 'kernel/last-boot'],
    pattern: line(`${FIRMWARE}device_id: ${PCI}`),
  },

  // Memory and CPUs
  {
    name: 'kernel/memory-uncorrected',
    severity: 'Degraded',
    lasting: true,
    pattern: line(
      re`EDAC ([\w-]+ )?MC\d+: (\d+ UE .*\bon |UE (page 0x|row \d|- no information))`,
      re`(mce: )?(Uncorrected hardware memory error|Uncorrected memory error|Memory error not recovered)`,
      re`(Memory failure:|MCE:?) 0x[\da-f]+: (recovery action for|Sending SIGBUS|Killing|forcibly killing)`,
      re`MCE: Killing .* due to hardware memory corruption`,
    ),
  },
  {
    name: 'kernel/machine-check',
    severity: 'Degraded',
    lasting: true,
    pattern: line(
      re`(mce: )?\[Hardware Error\]: (CPU \d+: Machine Check Exception|Machine check: |Uncorrected, software|System Fatal error)`,
      re`EDAC [\w-]+: UE:? instance`,
    ),
  },
  {
    // Without an exception, a machine check was corrected, did no harm, or is left over from the last boot.
    name: 'kernel/memory-corrected',
    severity: 'Note',
    pattern: line(
      re`EDAC ([\w-]+ )?MC\d+: (\d+ )?CE\b`,
      re`(mce: )?\[Hardware Error\]: (Machine check events logged|CPU \d+: Machine Check: |(Corrected|Deferred) error)`,
    ),
  },
  {
    name: 'kernel/hard-lockup',
    severity: 'Degraded',
    pattern: line(re`((NMI )?watchdog: )?(CPU\d+: )?Watchdog detected hard LOCKUP`),
  },

  // Network adapters. A link that only goes down is left to the check of ports, which knows whether it was in use.
  {
    name: 'kernel/adapter-failed',
    severity: 'Degraded',
    lasting: true,
    pattern: line(
      from(
        'mlx5_core',
        re`.*(health compromised|Fatal error \d+ detected|unrecoverable hardware error|PCI slot is unavailable|` +
          'health recovery (failed|flow aborted)|Will cause a leak of a command resource|No done completion)',
      ),
      from('mlx4_core', 'Internal error detected|Fail to reset HCA'),
      from('hns3', 'Reset fail!|failed to reset VF stack'),
      from(re`hinic\d?|hisdk\d`, re`(\[\w+\] ?)?(Heart lost report received|Detect pcie is link down)`),
      from('bnxt_en', re`Firmware reset aborted|Firmware not responding|bnxt_open\w*\(\) failed during FW reset`),
      from('ice|i40e', 'Rebuild failed, unload|PF reset failed|Firmware recovery mode detected|Entering recovery mode'),
      from('efa', "The device didn't send any completion for admin cmd|Admin queue is closed"),
      from('ena', 'Reset attempt failed'),
      from('gve|gvnic', 'Reset failed!'),
    ),
    healedBy: line(
      from('mlx5_core', '.*health recovery succeeded'),
      from('mlx4_core', '.*mlx4_restart_one was ended, ret=0'),
    ),
  },
  { name: 'kernel/adapter-notice', severity: 'Note', pattern: line(from('mlx5_core', re`.*severity\([4-7]\)`)) },
  {
    // Old drivers give no severity before it.
    name: 'kernel/adapter-firmware',
    severity: 'Degraded',
    partOf: ['kernel/adapter-notice'],
    pattern: line(from('mlx5_core', re`.*\bsynd 0x[\da-f]+: `)),
  },
  {
    name: 'kernel/adapter-reset',
    severity: 'Degraded',
    pattern: line(
      from('mlx5_core', re`.*severity\([0-3]\)`),
      from('bnxt_en', 'Detected firmware fatal condition|Fatal firmware reset event'),
      from('ena', 'Keep alive watchdog timeout'),
      from('gve|gvnic', 'AQ commands timed out'),
    ),
  },
  {
    name: 'kernel/adapter-warning',
    severity: 'Note',
    pattern: line(
      from('mlx5_core', '.*(Detected insufficient power|High Temperature|[TR]X timeout)'),
      fromAny('NETDEV WATCHDOG: '),
      'NETDEV WATCHDOG: ',
    ),
  },

  // Disks
  {
    name: 'kernel/disk-failed',
    severity: 'Degraded',
    lasting: true,
    pattern: line(
      re`nvme nvme\d+: (Disabling device after reset failure|Removing after probe failure|Device not ready; aborting (reset|init))`,
      `${SCSI}Device offlined`,
      re`md/\w+:?(?<disk>md\w+): (Cannot continue operation|Disk failure on \S+ detected, failing array)`,
      from('megaraid_sas', '.*killing adapter'),
      re`mpt[23]sas\w*:? .*SAS host is non-operational`,
    ),
  },
  {
    name: 'kernel/io-error',
    severity: 'Degraded',
    pattern: line(
      `Buffer I/O error on dev(ice)? ${DISK}`,
      // Healthy disks refuse the commands that they lack.
      re`(\w+_(request|error): )?(I/O|critical medium|critical target|device offline) error, dev ${DISK},(?!.*(DISCARD|WRITE_ZEROES|WRITE_SAME))`,
      `${SCSI}rejecting I/O to (offline|dead) device`,
      `block ${DISK}: no available path`,
      re`md/raid\d+:(?<disk>md\w+): .*unrecoverable I/O read error`,
    ),
  },
  {
    name: 'kernel/nvme-reset',
    severity: 'Degraded',
    pattern: line(re`nvme \S+ (.*timeout, (reset|disable) controller|controller is down)`),
  },
  { name: 'kernel/nvme-timeout', severity: 'Note', pattern: line(re`nvme \S+ I/O .*\btimeout\b`) },
  { name: 'kernel/raid-member', severity: 'Note', pattern: line(re`md/raid\d*:(?<disk>md\w+): Disk failure on`) },

  // File systems
  {
    name: 'kernel/read-only',
    severity: 'Degraded',
    lasting: true,
    ofFileSystem: true,
    pattern: line(
      re`([\w-]+ (error )?\((device )?${DISK}\): (\w+: )?)?Remounting filesystem read-only`,
      re`BTRFS:? \w+ \(device ${DISK}[^)]*\): forced readonly`,
    ),
    healedBy: line(re`EXT4-fs \(${DISK}\): mounted filesystem(?! \S+ ro )`, UNMOUNTED),
  },
  {
    name: 'kernel/file-system-shutdown',
    severity: 'Degraded',
    lasting: true,
    ofFileSystem: true,
    pattern: line(
      re`XFS \(${DISK}\): .*(Shutting down filesystem|has been shut down due to log error)`,
      re`Aborting journal on device (?<disk>dm-\d+|\w+)`,
    ),
    healedBy: line(
      re`XFS \(${DISK}\): Ending (clean mount|recovery)`,
      re`EXT4-fs \(${DISK}\): mounted filesystem`,
      UNMOUNTED,
    ),
  },
  {
    name: 'kernel/file-system-error',
    severity: 'Degraded',
    pattern: line(
      re`EXT[234]-fs error \(device ${DISK}\)`,
      re`EXT4-fs \(${DISK}\): I/O error while writing superblock`,
      re`XFS \(${DISK}\): (Corruption detected|Metadata (corruption|CRC error) detected|(metadata|log) I/O error)`,
      re`BTRFS: error \(device ${DISK}`,
    ),
  },

  // The chips' drivers, apart from Xids
  { name: 'kernel/nvswitch-fatal', severity: 'Degraded', lasting: true, pattern: FATAL_SXID },
  { name: 'kernel/nvswitch-error', severity: 'Note', pattern: NON_FATAL_SXID },
  {
    name: 'kernel/chip-init',
    severity: 'Note',
    chipCode: 'DRIVER_INIT_FAILED',
    pattern: line(`NVRM: (GPU ${PCI}: )?RmInitAdapter failed`),
  },
  {
    // These name no address. The probe finds the chip, and the condition excuses a crash until it has.
    name: 'kernel/chip-lost',
    severity: 'Degraded',
    pattern: line(
      re`${ASCEND}(Heartbeat lost! \(device|The device urgent heartbeat is lost|Device heart beat lost, stop)`,
      re`(accel|apex|gasket)\w* \S+ Device reported as unhealthy`,
      re`NVRM: (GPU\d+ )?knvlink\w+: (Failed to update Rx Detect Link mask|Getting peer\d+('s)? postRxDetLinkMask failed)`,
    ),
  },
  { name: 'kernel/chip-driver', severity: 'Note', pattern: /^(\[ascend\]|accel|gasket|vfio-pci).*\b(error|failed)\b/i },

  // The kernel itself, where a program may be the cause
  { name: 'kernel/soft-lockup', severity: 'Note', pattern: line('((NMI )?watchdog: )?BUG: soft lockup') },
  { name: 'kernel/hung-task', severity: 'Note', pattern: line('(INFO: )?task .* blocked for more than') },
  {
    name: 'kernel/oops',
    severity: 'Note',
    pattern: line('BUG: (unable to handle|kernel NULL pointer)|kernel BUG at |Unable to handle kernel '),
  },
  {
    name: 'kernel/out-of-memory',
    severity: 'Note',
    pattern: line(re`([\w ()]*[Oo]ut of memory[\w ()]*: )?Killed process`),
  },
];
