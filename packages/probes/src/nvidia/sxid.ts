// What the NVSwitch driver logs. A switch serves every GPU of its host, so its faults are the host's.
const SXID = String.raw`^(nvidia-nvswitch\d*: )?SXid \([^)]{1,40}\): \d{1,5}, `;

/** One number can be fatal or not, and the line says which. A switch that overheats or halts says only that. */
export const FATAL_SXID = new RegExp(`${SXID}(Fatal\\b|\\w+ OVERT Threshold reached|SOE HALTED)`, 'i');
export const NON_FATAL_SXID = new RegExp(`${SXID}Non-?fatal\\b`, 'i');
