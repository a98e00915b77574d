import type { Level } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';

/** A fault of the program is harmless to the chip. The program crashes by itself, and that is charged as usual. */
const XIDS: [xid: number, level: Level, meaning: string][] = [
  [13, 'NotHandleFault', 'graphics engine exception, caused by the program'],
  [31, 'NotHandleFault', 'memory page fault, caused by the program'],
  [43, 'NotHandleFault', 'the GPU stopped a faulting program'],
  [45, 'NotHandleFault', 'clean-up after an earlier error'],
  [63, 'NotHandleFault', 'a worn memory row was remapped'],
  [92, 'NotHandleFault', 'many single-bit memory errors'],
  [94, 'RestartBusiness', 'contained memory error'],
  [46, 'RestartNPU', 'the GPU timed out and does no more work'],
  [48, 'RestartNPU', 'double-bit memory error'],
  [62, 'RestartNPU', "one of the GPU's controllers has halted"],
  [64, 'RestartNPU', 'a memory row could not be remapped'],
  [74, 'RestartNPU', 'NVLink error'],
  [95, 'RestartNPU', 'uncontained memory error'],
  [109, 'RestartNPU', 'a switch between programs timed out'],
  [110, 'RestartNPU', 'security fault'],
  [119, 'RestartNPU', 'the firmware did not answer'],
  [120, 'RestartNPU', 'firmware error'],
  [136, 'RestartNPU', 'a link could not be brought up'],
  [140, 'RestartNPU', 'unrecovered memory error'],
  [143, 'RestartNPU', 'the GPU failed to start'],
  [151, 'RestartNPU', 'encryption keys could not be changed; restart the virtual machine'],
  [155, 'RestartNPU', 'software took an NVLink down'],
  [156, 'RestartNPU', 'a faulty part of the GPU is to be taken out of use'],
  [158, 'RestartNPU', 'a timeout that the GPU cannot recover from'],
  [79, 'SeparateNPU', 'the GPU has fallen off the bus; reboot the host'],
];

/** The level of an Xid that is harmless or fatal as its text says, by the severity that the agent has read there. */
export const XID_LEVELS_BY_SEVERITY: readonly Level[] = [
  'NotHandleFault',
  'PreSeparateNPU',
  'RestartNPU',
  'SeparateNPU',
];

/** Faults that their vendor does not number. */
const NAMED: [code: string, level: Level, meaning: string][] = [
  ['HW_SLOWDOWN', 'SubHealthFault', 'hardware slowdown'],
  ['MIG_ENABLED', 'PreSeparateNPU', 'MIG mode is on, and Muster gives out only whole GPUs'],
  ['FABRIC_MANAGER_DOWN', 'PreSeparateNPU', 'the host has NVSwitches, and Fabric Manager is not running'],
  ['FABRIC_NOT_READY', 'PreSeparateNPU', 'the GPU has not joined its NVLink fabric'],
  ['GPU_UNREADABLE', 'PreSeparateNPU', 'nvidia-smi cannot read the GPU'],
  ['GPU_NEEDS_RECOVERY', 'PreSeparateNPU', 'the driver asks for a recovery other than a reset'],
  ['ROW_REMAP_PENDING', 'PreSeparateNPU', 'a worn memory row will be replaced at the next reset'],
  ['PAGE_RETIREMENT_PENDING', 'PreSeparateNPU', 'a worn memory page will be taken out of use at the next reset'],
  ['GPU_NEEDS_RESET', 'RestartNPU', 'the GPU requires a reset'],
  ['PCIE_FATAL', 'RestartNPU', 'its PCIe link had a fatal error or went down'],
  ['DRIVER_INIT_FAILED', 'RestartNPU', 'its driver could not start it'],
  ['GPU_NEEDS_REBOOT', 'SeparateNPU', 'the driver asks for a reboot of the host'],
  ['ROW_REMAP_FAILED', 'SeparateNPU', 'a memory row could not be remapped'],
];

const KNOWN = [...XIDS.map(([xid, ...rest]) => [`XID${xid}`, ...rest] as const), ...NAMED];
export const KNOWN_LEVELS = KNOWN.map(([code, level]): [string, Level] => [code, level]);

/** For when the vendor's tool gives no description. */
export const MEANINGS: ReadonlyMap<string, string> = new Map([
  ['80E01801', 'multi-bit memory error'],
  ['80E18005', 'memory parity error'],
  ['40F84E00', 'the card has dropped off'],
  [LINK_DOWN, 'network link down'],
  ...KNOWN.map(([code, , meaning]): [string, string] => [code, meaning]),
]);
