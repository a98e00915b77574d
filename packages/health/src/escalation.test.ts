import { newChip } from '@muster/fleet';
import { healthPolicySpecSchema } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { judgeChip } from './judge.ts';
import { Rules } from './rules.ts';

const HOUR = 3_600_000;

/** One chip on a clock of its own, judged whenever its facts change or it asked to be, as the engine does. */
function watchChip(policy = {}) {
  const rules = new Rules(healthPolicySpecSchema.parse(policy));
  const watched = {
    now: 1e12,
    dueAt: Infinity,
    chip: newChip({ vendor: 'ascend', model: '910B3', reportedHealth: 'OK', networkUp: true }, 0),
    set(facts = {}) {
      Object.assign(watched, judgeChip(rules, { ...watched.chip, ...facts }, [], watched.now));
    },
    wait(ms) {
      const end = watched.now + ms;
      while (watched.dueAt <= end) {
        watched.now = watched.dueAt;
        watched.set();
      }
      watched.now = end;
    },
    fault(code, ms = 1000) {
      watched.set({ reportedHealth: 'Alarm', codes: [{ code, severity: null }] });
      watched.wait(ms);
      watched.set({ reportedHealth: 'OK', codes: [] });
    },
    outage(downMs, upMs) {
      watched.set({ networkUp: false });
      watched.wait(downMs);
      watched.set({ networkUp: true });
      watched.wait(upMs);
    },
  };
  return watched;
}

describe('escalation by frequency', () => {
  it.each([
    ['80E01801', 2],
    ['80C98000', 2],
    ['80E18005', 3],
  ])('latches a chip that has %s %i times in a day', (code, times) => {
    const watched = watchChip();
    for (let seen = 0; seen < times; seen++) {
      expect(watched.chip.latch).toBeNull();
      watched.fault(code);
      watched.wait(11 * HOUR);
    }
    watched.wait(100 * HOUR);
    expect(watched.chip).toMatchObject({ level: 'ManuallySeparateNPU', reason: `had ${code} ${times} times in 24 h` });
  });

  it('counts a code appearing, not each reading that shows it', () => {
    const watched = watchChip();
    for (let poll = 0; poll < 5; poll++) watched.set({ codes: [{ code: '80E01801', severity: null }] });
    expect(watched.chip).toMatchObject({ level: 'RestartBusiness', latch: null });
  });

  it('slides its window, and counts each code alone', () => {
    const watched = watchChip();
    watched.fault('80E01801');
    watched.fault('80C98000');
    watched.wait(24 * HOUR);
    watched.fault('80E01801');
    expect(watched.chip.health).toBe('Healthy');
  });

  it('does not lose count among many harmless faults, nor keep them all', () => {
    const watched = watchChip();
    watched.fault('80E01801');
    for (let noise = 0; noise < 200; noise++) watched.fault('80A18005');
    expect(watched.chip.faults).toHaveLength(11);
    watched.fault('80E01801');
    expect(watched.chip.latch).not.toBeNull();
  });

  it('leaves a software code alone, and follows a rule that replaces a built-in one', () => {
    const off = { codes: ['80E01801'], count: 1, windowSeconds: 60, becomes: 'NotHandleFault' };
    const mild = { codes: ['80A18005'], count: 2, windowSeconds: 60, becomes: 'PreSeparateNPU', releaseSeconds: 600 };
    const watched = watchChip({ frequency: [off, mild] });
    for (const code of ['80BB8003', '80E01801', '80BB8003', '80E01801']) watched.fault(code);
    expect(watched.chip.health).toBe('Healthy');
    for (const code of ['80A18005', '80A18005']) watched.fault(code);
    watched.wait(599_000);
    expect(watched.chip.health).toBe('Degraded');
    watched.wait(1000);
    expect(watched.chip.health).toBe('Healthy');
  });
});

describe('escalation by duration', () => {
  it('withholds a link that was down for over 20 s until it has been up for 60 s', () => {
    const watched = watchChip();
    watched.set({ networkUp: false });
    watched.wait(20_000);
    expect(watched.chip.level).toBe('NotHandleFault');
    watched.wait(1);
    expect(watched.chip).toMatchObject({ level: 'PreSeparateNPU', health: 'Healthy', networkHealthy: false });
    watched.set({ networkUp: true });
    watched.wait(59_999);
    expect(watched.chip.networkHealthy).toBe(false);
    watched.wait(1);
    expect(watched.chip).toMatchObject({ level: 'NotHandleFault', networkHealthy: true, reason: '' });
  });

  it('never escalates brief flaps', () => {
    const watched = watchChip();
    for (let flap = 0; flap < 50; flap++) watched.outage(19_000, 1000);
    expect(watched.chip).toMatchObject({ level: 'NotHandleFault', networkHealthy: true });
  });

  it('counts outages without a full recovery between them as one', () => {
    const watched = watchChip();
    for (let outage = 0; outage < 10; outage++) watched.outage(30_000, 59_000);
    expect(watched.chip.latch).toBeNull();
    expect(watched.chip.faults).toHaveLength(1);
  });

  it('latches on the fifth outage, and lifts that 48 h after the last one ended', () => {
    const watched = watchChip();
    for (let outage = 0; outage < 4; outage++) watched.outage(21_000, 61_000);
    watched.outage(5000, 61_000);
    expect(watched.chip.latch).toBeNull();
    watched.outage(21_000, 47 * HOUR);
    expect(watched.chip).toMatchObject({ level: 'ManuallySeparateNPU', health: 'Unhealthy' });
    watched.outage(21_000, 48 * HOUR - 1);
    expect(watched.chip.health).toBe('Unhealthy');
    watched.wait(1);
    expect(watched.chip).toMatchObject({ health: 'Healthy', latch: null });
  });

  it("applies an operator's rule to a chip code", () => {
    const watched = watchChip({ duration: [{ codes: ['80A18005'], afterSeconds: 30, becomes: 'SeparateNPU' }] });
    watched.set({ codes: [{ code: '80A18005', severity: null }] });
    watched.wait(30_000);
    expect(watched.chip.health).toBe('Healthy');
    watched.wait(1);
    expect(watched.chip.health).toBe('Unhealthy');
  });
});
