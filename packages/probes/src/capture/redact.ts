// Takes out of a capture what identifies a machine or a person. Equal values stay equal and different ones different,
// and all but IP addresses keep their width, so that tables read as before.
import { isIPv4, isIPv6 } from 'node:net';
import { type Capture, captureSchema } from './format.ts';

const HEX = String.raw`[\da-f]`;
const UUID = new RegExp(String.raw`(?<!${HEX})${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}(?!${HEX})`, 'gi');
/** The first half of an Ascend 950's EID says only which port it is, and the second is its address. */
const EID_ADDRESS = new RegExp(String.raw`(?<=\b0000(:${HEX}{4}){3}:)${HEX}{4}(:${HEX}{4}){3}\b`, 'gi');
/** MAC addresses, and InfiniBand's GUIDs in both spellings. */
const HARDWARE_ADDRESS = new RegExp(
  String.raw`(?<!\w|\b${HEX}{1,4}:)(${HEX}{2}([:-]${HEX}{2}){5,19}|${HEX}{4}(:${HEX}{4}){3}|${HEX}{32})(?!\w|:${HEX})|(?<=guid[ :=]{1,40}(0x)?)${HEX}{16}\b`,
  'gi',
);
const SERIAL =
  /(?<=\b(serial[ _]?(number|num|no\.?)?|s\/?n|[vn]?die id)[ \t]{0,80}([:=]|is )[ \t]{0,80})\w[\w .-]{0,80}/gi;
/** udev names some interfaces after their MAC address. */
const INTERFACE_MAC = /(?<=\b(en|wl|ib)x)[\da-f]{12,40}\b/g;
const HOME = /(?<=\/(home|users)\/)[^/\s|,]+/gi;
/** Drivers' versions can look like addresses. */
const IPV4 = /(?<![\d.]|(npu-smi|version:?|fw_ver|firmware) {1,40})\d{1,3}(\.\d{1,3}){3}(?!\d|\.\d)/gi;
const IPV6 = new RegExp(String.raw`(?<!\w|\b${HEX}{1,4}:|::)(${HEX}{0,4}:){2,7}${HEX}{0,4}(?![\w:])`, 'gi');
/** These say that there is no address, or are masks. */
const SAYS_NOTHING = /^([0:.-]*|255\..*|127\..*|::1|NA|N)$/;
/** Files that hold nothing but such a value, or a figure that only looks like one. */
const IDENTIFYING_FILE = /\/(serial|node_desc|vpd)$/;
/** The search for Fabric Manager looks at every process. */
const OF_A_PROCESS = /^\/proc\/\d+\//;
const TELLING_PROCESS = /^(kthreadd|nv-fabricmanager?)$/;
const VERSION_FILE = /\/(fw_ver|version)$/;

export function redact(capture: Capture, hostName: string): Capture {
  const numbers = new Map<string, number>();
  const numberOf = (value: string): number => {
    const key = value.toLowerCase();
    if (!numbers.has(key)) numbers.set(key, numbers.size + 1);
    return numbers.get(key) ?? 0;
  };
  /** The value's number, written over its letters and digits from the right. */
  const overwritten = (value: string): string => {
    if (SAYS_NOTHING.test(value.trim())) return value;
    const digits = String(numberOf(value.trim())).padStart(value.replaceAll(/[^\p{L}\d]/gu, '').length, '0');
    let at = 0;
    return value.replaceAll(/[\p{L}\d]/gu, () => digits[at++] ?? '0');
  };
  // From the ranges that are kept for tests and for documentation.
  const ipv4 = (value: string): string =>
    isIPv4(value) && !SAYS_NOTHING.test(value) ? `198.18.${numberOf(value) >> 8}.${numberOf(value) % 256}` : value;
  const ipv6 = (value: string): string =>
    isIPv6(value) && !SAYS_NOTHING.test(value) && !value.startsWith('0000:')
      ? `2001:db8::${numberOf(value).toString(16)}`
      : value;
  const ownName = patternOf(hostName);

  const clean = (text: string): string =>
    text
      .replaceAll(ownName, overwritten)
      .replaceAll(INTERFACE_MAC, overwritten)
      .replaceAll(HOME, overwritten)
      .replaceAll(SERIAL, overwritten)
      .replaceAll(UUID, overwritten)
      .replaceAll(EID_ADDRESS, overwritten)
      .replaceAll(HARDWARE_ADDRESS, overwritten)
      .replaceAll(IPV4, ipv4)
      .replaceAll(IPV6, ipv6);
  const cleanAll = (value: unknown, key = ''): unknown => {
    if (VERSION_FILE.test(key) || ['format', 'vendor', 'agentVersion'].includes(key)) return value;
    if (typeof value === 'string') return IDENTIFYING_FILE.test(key) ? overwritten(value) : clean(value);
    if (Array.isArray(value)) return value.map((item) => cleanAll(item));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name.startsWith('/') ? clean(name) : name, cleanAll(item, name)]),
    );
  };
  const files = Object.entries(capture.files).filter(
    ([path, text]) => !OF_A_PROCESS.test(path) || TELLING_PROCESS.test(text),
  );
  return captureSchema.parse(cleanAll({ ...capture, files: Object.fromEntries(files) }));
}

/** With any domain after it. A name that tools print too, such as `gpu0` or `node`, tells nothing and stays. */
function patternOf(hostName: string): RegExp {
  const [name = ''] = hostName.replaceAll(/[^\w.-]/g, '').split('.');
  const isCommon = /^((ascend|nvidia)\w*|([gnt]pu|davinci)\d?|[a-z]\d+|[a-z]{0,6}|\d+)$/i.test(name);
  return isCommon ? /(?!)/g : new RegExp(String.raw`(?<![a-z\d])${name}(?![a-z\d])(\.[a-z][\w-]*)*`, 'gi');
}
