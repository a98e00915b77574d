import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { scratchFolder } from '../../../../test/support/properties.mjs';
import { agentSource } from './agent-source.ts';

it("refuses a binary that is not for its name's architecture", async () => {
  const folder = scratchFolder();
  const x64 = Buffer.from('7f454c4602010100000000000000000002003e00', 'hex');
  for (const arch of ['x64', 'arm64']) writeFileSync(join(folder, `muster-agent-${arch}`), x64);
  const binaryFor = agentSource({}, folder);
  expect((await binaryFor('x64')).bytes).toEqual(x64);
  await expect(binaryFor('arm64')).rejects.toThrow('is built for another architecture');
});
