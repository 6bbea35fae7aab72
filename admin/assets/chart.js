import {card, h} from './dom.js';

const [width, height, left, right, top, bottom] = [400, 150, 46, 384, 12, 126];

const short = n => new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1}).format(n);

// chart draws samples over time. A series is [field, colour]. Its legend shows now, or else the last sample.
export function chart(title, samples, series, now = samples.at(-1)) {
  const times = samples.map(sample => +new Date(sample.time));
  const end = times.at(-1) ?? Date.now(), start = Math.min(times[0] ?? end, end - 60000);
  const peak = Math.max(2, ...samples.flatMap(sample => series.map(([field]) => sample[field])));
  const step = 10 ** Math.floor(Math.log10(peak));
  const ceiling = [1, 2, 4, 6, 8, 10].map(n => n * step).find(n => n >= peak);
  const x = time => (left + (right - left) * (time - start) / (end - start)).toFixed(1);
  const y = value => (bottom - (bottom - top) * value / ceiling).toFixed(1);

  // The line breaks where samples are missing.
  const gaps = times.slice(1).map((time, i) => time - times[i]).sort((a, b) => a - b);
  const joined = i => i > 0 && times[i] - times[i - 1] <= Math.max(4 * gaps[gaps.length >> 1], 60000 * (samples[i - 1].minutes ?? 0));
  const line = field => samples.map((sample, i) => `${joined(i) ? 'L' : 'M'}${x(times[i])} ${y(sample[field])}h0`).join('');
  const isLong = end - start > 12 * 3600000;
  const clock = time => new Date(time).toLocaleString([], {hour12: false, ...isLong ? {dateStyle: 'short', timeStyle: 'short'} : {timeStyle: 'medium'}});

  return card(title,
    h('div.legend', series.map(([field, colour]) => h('span.dim', h(`b.${colour}`, short(now?.[field] ?? 0)), field))),
    h('svg', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': `From ${clock(start)} to ${clock(end)}`},
      [0, ceiling / 2, ceiling].map(value => [
        h('line', {x1: left, x2: right, y1: y(value), y2: y(value)}),
        h('text', {x: left - 8, y: y(value), dy: 4, 'text-anchor': 'end'}, short(value))]),
      h('text', {x: left, y: height - 8}, clock(start)),
      h('text', {x: right, y: height - 8, 'text-anchor': 'end'}, clock(end)),
      series.toReversed().map(([field, colour]) => h(`path.${colour}`, {d: line(field)}))));
}
