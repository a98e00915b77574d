// One file that loads nothing and runs no script.
import { type Levels, type Use, USES } from './ledger.ts';
import type { ReplayReport, RunReport } from './report.ts';
import { adviceOf, headline, sectionsOf, waitsBySize, waitText, whole } from './summary.ts';

/** Okabe and Ito's, which people with colour blindness can tell apart. */
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00'];
const LINES: Record<keyof Levels, string> = { working: 'working', waiting: 'asked for by waiting jobs', down: 'down' };
const PLOT = { left: 56, top: 10, width: 820, height: 160 };

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2rem 0 0.5rem; font-size: 1.15rem } h3 { margin: 1rem 0 0; font-size: 1rem }
.scrolls { overflow-x: auto; overflow-wrap: normal }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.6rem; border-bottom: 1px solid #8884; text-align: right }
th:first-child { text-align: left } th[scope=row] { font-weight: normal } th[scope=col] { padding-top: 1.2rem }
.bars { display: grid; grid-template-columns: minmax(6rem, 15rem) minmax(10rem, 1fr); gap: 0.6rem; align-items: center }
.bar { display: flex; align-items: center; gap: 0.4rem; font-size: 0.8rem; white-space: nowrap }
i { display: inline-block; height: 0.8rem; min-width: 1px } .key { margin-right: 1rem } .key i { width: 0.8rem }
svg { width: 100%; font-size: 12px } text { fill: currentColor } line { stroke: #8884 } polyline { fill: none; stroke-width: 1.5 }`;

interface Markup {
  readonly html: string;
}
type Part = string | number | Markup | readonly Markup[];

/** Escapes whatever is not already markup. */
function markup(literals: TemplateStringsArray, ...parts: Part[]): Markup {
  const textOf = (part: Part): string => {
    if (typeof part === 'object') return 'html' in part ? part.html : part.map(textOf).join('');
    return String(part).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
  };
  return { html: String.raw({ raw: literals }, ...parts.map(textOf)) };
}

export function pageOf(report: ReplayReport): string {
  const { runs, notes } = report;
  const paragraphs = (lines: readonly string[]): Markup[] => lines.map((line) => markup`<p>${line}</p>`);
  const losses = Object.entries(USES)
    .filter(([use]) => use !== 'useful' && use !== 'idle')
    .map(([use, label]): Group => [label, runs.map(({ chipHours }) => chipHours[use as Use])]);
  const waits = (field: 'meanSeconds' | 'worstSeconds'): Group[] =>
    waitsBySize(runs).map(([size, each]) => [size, each.map((run) => run?.[field] ?? 0)]);
  const names = keyOf(runs.map(({ name }) => name));
  return markup`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Muster replay: ${headline(report)}</title><style>${{ html: STYLE }}</style>
<h1>Replay of ${headline(report)}</h1>${paragraphs(notes)}${tableOf(report)}
<h2>Spares</h2>${paragraphs(adviceOf(report))}
<h2>Chip-hours lost, by cause</h2>${names}${barsOf(losses, whole)}
<h2>Mean wait, by size of job</h2>${names}${barsOf(waits('meanSeconds'), waitText)}
<h2>Worst wait, by size of job</h2>${names}${barsOf(waits('worstSeconds'), waitText)}
<h2>Chips over time</h2>${keyOf(Object.values(LINES))}${runs.map((run) => timelineOf(run, report))}
</html>
`.html;
}

function tableOf(report: ReplayReport): Markup {
  const sections = sectionsOf(report).map(({ title, rows }) => {
    const head = [title, ...report.runs.map(({ name }) => name)].map((cell) => markup`<th scope="col">${cell}</th>`);
    const body = rows.map(
      ([label = '', ...cells]) =>
        markup`<tr><th scope="row">${label}</th>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>`,
    );
    return markup`<tbody><tr>${head}</tr>${body}</tbody>`;
  });
  return markup`<div class="scrolls"><table>${sections}</table></div>`;
}

const colourOf = (index: number): string => COLOURS[index % COLOURS.length] ?? '';

function keyOf(labels: string[]): Markup {
  return markup`<p>${labels.map((label, index) => markup`<span class="key"><i style="background:${colourOf(index)}"></i> ${label}</span> `)}</p>`;
}

/** A label, and an amount for each run. */
type Group = [string, number[]];

function barsOf(groups: Group[], format: (amount: number) => string): Markup {
  const most = Math.max(...groups.flatMap(([, amounts]) => amounts)) || 1;
  const bar = (amount: number, index: number): Markup =>
    markup`<div class="bar"><i style="background:${colourOf(index)};width:${((85 * amount) / most).toFixed(1)}%"></i>${format(amount)}</div>`;
  return markup`<div class="bars">${groups.map(([label, amounts]) => markup`<div>${label}</div><div>${amounts.map(bar)}</div>`)}</div>`;
}

/** Every run is drawn to the same scales. */
function timelineOf({ name, timeline, days }: RunReport, { runs, chips }: ReplayReport): Markup {
  const mostDays = Math.max(...runs.map((run) => run.days)) || 1;
  const mostChips = Math.max(chips, ...runs.flatMap((run) => run.timeline.chips.map(({ waiting }) => waiting)));
  const x = (day: number): string => (PLOT.left + (PLOT.width * day) / mostDays).toFixed(1);
  const y = (amount: number): string => (PLOT.top + PLOT.height * (1 - amount / mostChips)).toFixed(1);
  const quarters = [0, 0.25, 0.5, 0.75, 1];
  const axes = quarters.map((share) => {
    const [level, day] = [share * mostChips, share * mostDays];
    return markup`<line x1="${x(0)}" x2="${x(mostDays)}" y1="${y(level)}" y2="${y(level)}"/>
<text x="${x(0)}" y="${y(level)}" dx="-6" dy="4" text-anchor="end">${whole(level)}</text>
<text x="${x(day)}" y="${y(0)}" dy="18" text-anchor="middle">day ${Number(day.toPrecision(3))}</text>`;
  });
  const lines = (Object.keys(LINES) as (keyof Levels)[]).map((level, index) => {
    const points = timeline.chips.map(
      (period, at) => `${x(Math.min(((at + 0.5) * timeline.periodHours) / 24, days))},${y(period[level])}`,
    );
    return markup`<polyline stroke="${colourOf(index)}" points="${points.join(' ')}"/>`;
  });
  return markup`<h3>${name}</h3><svg viewBox="0 0 920 196" role="img" aria-label="Chips over time: ${name}">${axes}${lines}</svg>`;
}
