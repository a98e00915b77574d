export { GcpProvider } from './gcp/gcp-provider.ts';
export type { Remote } from './gcp/remote.ts';
export { ManualProvider } from './manual/manual-provider.ts';
export { startupScript } from './startup-script.ts';
