// The parts that pages are built from. Every string becomes a text node or an attribute; nothing is ever parsed as HTML.

import {href} from './address.js';
import {Fragment, createElement, render} from './lib/preact.js';

// h('td.number', {title}, ...children). The properties can be left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  return createElement(tag, {class: classes.join(' ').trim() || undefined, ...properties}, ...children);
}

export const link = (text, page, values) => h('a', {href: href(page, values)}, text);

export const count = n => (n?.rawJSON ? BigInt(n.rawJSON) : n ?? 0).toLocaleString('en');

export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const dim = (...children) => h('span.dim', ...children);

// span is a number of seconds in its largest unit.
export function span(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([size]) => seconds >= 1.5 * size) ?? [1, 's'];
  return `${Math.round(seconds / size)}${unit}`;
}

export function when(time) {
  if (!time || time.startsWith('0001')) return dim('–');
  const seconds = (new Date(time) - Date.now()) / 1000;
  const size = span(Math.abs(seconds));
  let text = seconds > 0 ? `in ${size}` : `${size} ago`;
  if (size === '0s') text = 'now';
  return h('time', {datetime: time, title: time}, text);
}

// clock always names its zone, which is the browser's unless one is given.
export function clock(time, timeZone) {
  try {
    return new Date(time).toLocaleString([], {timeZone, timeZoneName: 'short'});
  } catch {
    return clock(time, 'UTC'); // the browser does not know that zone
  }
}

export const moment = (time, zone) => time && [when(time), dim(` · ${clock(time, zone)}`)];

export const bytes = n => new Intl.NumberFormat('en', {style: 'unit', unit: 'megabyte', maximumFractionDigits: 1}).format(n / 1e6);

const colours = {
  green: ['succeeded', 'active', 'delivered', 'fired', 'healthy'],
  blue: ['running', 'open', 'closed'],
  amber: ['ready', 'paused', 'stale', 'leaderless', 'no worker', 'stalled', 'warning', 'expired', 'missed', 'overlapped', 'unknown', 'refused'],
  red: ['failed', 'failing', 'overdue', 'corrupt', 'disabled', 'full', 'blocked', 'problem', 'given up', 'unhealthy'],
};

export function badge(state, title) {
  const colour = Object.keys(colours).find(name => colours[name].includes(state)) ?? 'dim';
  return state && h(`span.badge.${colour}`, {title}, state);
}

// stale marks a status that describes an earlier generation than its spec's.
export const stale = ({status, generation, corrupt}) =>
  !status.fresh && !corrupt && badge('stale', `This status is of generation ${status.generation}; the spec is at ${generation}.`);

// heading gets the focus when the page opens, or when the control that had it is gone.
export const heading = (...children) => h('h1', {tabIndex: -1}, ...children);

export const bar = (...children) => h('div.bar', ...children);

export const card = (title, ...children) => h('section', title && h('h2', title), ...children);

export const empty = (text, command) => h('p.empty', text, command && h('code', command));

// A column is [heading, cell, class]. key names a row's record, so that the row keeps its controls and
// their focus wherever it moves.
export function table(rows, key, columns) {
  const shown = columns.filter(Boolean);
  const head = ([title, , kind = '']) => h(`th.${kind}`, {scope: 'col'}, h('span', title));
  const cell = row => ([title, content, kind = '']) => h(`td.${kind}`, {'data-title': title}, h('div', content(row)));
  return h('table',
    h('thead', h('tr', shown.map(head))),
    h('tbody', rows.map((row, i) => h('tr', {key: JSON.stringify(key(row, i))}, shown.map(cell(row))))));
}

// A pair without a value is left out, and still keeps its place, so that the others' links keep their focus.
export const facts = pairs => h('dl', pairs.map(([name, value]) => Boolean(value || value === 0) && h('div', h('dt', name), h('dd', value))));

// A block of text scrolls, so the keyboard must be able to reach it.
export const block = (text, colour = '') => h(`pre.${colour}`, {tabIndex: 0}, text);

const deeperThan = (value, depth) => value instanceof Object && (depth === 0 || Object.values(value).some(member => deeperThan(member, depth - 1)));

// Indenting a deeply nested value would multiply its size.
export const jsonText = value => JSON.stringify(value, null, deeperThan(value, 32) ? 0 : 2);

// A browser takes seconds to lay out a payload of some megabytes.
const mostShown = 1 << 20;

export const content = (title, text) => card(title, block(text.slice(0, mostShown)),
  text.length > mostShown && h('p', dim(`This is the first ${mostShown.toLocaleString()} of ${text.length.toLocaleString()} characters. The command shows all, with --json.`)));

export const json = (title, value) => value !== undefined && content(title, jsonText(value));

// omission says why some of a record's content is not shown.
export const omission = record => record.omitted && card('Some content is not shown', h('p', record.omitted));

export const progress = (done, total, label) => h('progress', {value: done, max: Math.max(total, 1), 'aria-label': label});

export const labelTexts = (labels = {}) => Object.entries(labels).map(([name, value]) => `${name}=${value}`);

// redraw renders a page. The focus stays with its control, which a row that moves would drop. If the control is gone, no other
// may take a key press that was meant for it.
export function redraw(main, identity, parts) {
  const focused = document.activeElement;
  const hadFocus = main.contains(focused);
  render(createElement(Fragment, {key: identity}, ...parts), main);
  if (hadFocus && document.activeElement !== focused) {
    (focused.isConnected ? focused : main.querySelector('h1'))?.focus({preventScroll: true});
  }
}

// entitle names the browser's tab for the page's heading.
export function entitle(main, product) {
  document.title = [main.querySelector('h1')?.firstChild.textContent, product].filter(Boolean).join(' · ');
}
