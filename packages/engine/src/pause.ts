import { FLEET, lookAgain, PAUSE_ID, type PauseRecord, type Plan, remove, tell, type World } from '@muster/fleet';

export function expirePause({ now }: World, { id, until }: PauseRecord): Plan {
  if (until === null) return [];
  return now >= until ? resume('the pause has expired') : [lookAgain(id, until)];
}

export function resume(message: string): Plan {
  return [remove('pauses', PAUSE_ID), tell(FLEET, 'Resumed', message)];
}
