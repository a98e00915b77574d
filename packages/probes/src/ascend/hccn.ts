// The answers of `hccn_tool`, which knows a chip by its physical id. Each parser gives null for anything else.
import { isIP } from 'node:net';
import type { Machine, Tool } from '../machine.ts';
import { fieldsOf } from './details.ts';

export function findHccnTool(machine: Machine): Tool | null {
  return machine.tool('hccn_tool', ['/usr/local/Ascend/driver/tools']);
}

export function parseLinkUp(output: string): boolean | null {
  const status = new Map(fieldsOf(output)).get('link status');
  return status === 'UP' || status === 'DOWN' ? status === 'UP' : null;
}

/** `Init` means that no address to test against is set, which is no fault. */
export function parseNetHealthy(output: string): boolean | null {
  const status = new Map(fieldsOf(output)).get('net health status');
  return status ? status === 'Success' || status === 'Init' : null;
}

export function parseDeviceIp(output: string): string | null {
  return addressOf(new Map(fieldsOf(output)).get('ipaddr'));
}

/** When the link went down, newest first, by the chip's own clock. */
export function parseLinkDowns(output: string): string[] {
  return [...output.matchAll(/^\[devid \d+\] +(\w{3} [\w: ]{1,24}\d) +LINK DOWN/gm)].map(([, time = '']) => time);
}

/** The boot-time addresses in /etc/hccn.conf, by physical id. */
export function parseHccnConf(text: string): Map<number, string> {
  return new Map(
    [...text.matchAll(/^[ \t]*address_(\d+)[ \t]*=[ \t]*(\S+)/gm)].flatMap(([, id, value]) => {
      const address = addressOf(value);
      return address === null ? [] : [[Number(id), address]];
    }),
  );
}

export function addressOf(text = ''): string | null {
  return isIP(text) !== 0 && text !== '0.0.0.0' && text.length <= 64 ? text : null;
}
