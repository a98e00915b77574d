import { writeSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { messageOf } from '@muster/model';
import { DcmiLibrary } from './library.ts';
import { DCMI_POLL_MS, type DcmiMessage } from './messages.ts';

/** Messages have a descriptor of their own, because the library prints to the standard ones. */
const MESSAGES_FD = 3;

/** The whole life of the process that loads the driver's library. It ends when its standard input does. */
export async function watchDcmi(): Promise<void> {
  process.stdin.on('close', die).resume();
  let library: DcmiLibrary | undefined;
  try {
    library = new DcmiLibrary((await import('koffi')).default);
    await library.init();
    await library.subscribe((fault) => send({ type: 'fault', fault }));
    for (;;) {
      send({ type: 'chips', chips: await library.listChips() });
      await setTimeout(DCMI_POLL_MS);
    }
  } catch (error) {
    const lasting = library === undefined;
    send({ type: 'failed', reason: `${lasting ? 'cannot use libdcmi.so: ' : ''}${messageOf(error)}`, lasting });
    die();
  }
}

function send(message: DcmiMessage): void {
  writeSync(MESSAGES_FD, `${JSON.stringify(message)}\n`);
}

/** An orderly exit would wait for a call that is blocked in the driver. */
function die(): void {
  process.kill(process.pid, 'SIGKILL');
}
