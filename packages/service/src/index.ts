export { addCompletion } from './completion.ts';
export { notifyReady } from './notify.ts';
export { orInvalid } from './or-invalid.ts';
export { plain } from './plain.ts';
export { FlagRecorder } from './recorded-flags.ts';
export { selfCommand } from './self.ts';
export { acceptSettings, applyConfigFile } from './settings.ts';
export { ensureSystemUser, installedFlag, mainPidOf, runTool, Systemd } from './systemd.ts';
