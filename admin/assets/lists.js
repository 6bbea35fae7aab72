// The controls of a list: its filters, and its pages.

import {current, here} from './address.js';
import {get} from './api.js';
import {bar, count, dim, h} from './dom.js';
import {may, session} from './session.js';

const typingPause = 250;
let typing;

// filterBox filters as someone types, so no text stays in it that has not been applied.
export function filterBox(label, name = 'search') {
  const address = location.hash;
  const apply = () => {
    clearTimeout(typing);
    if (location.hash !== address || !session.drafts.has(name)) return;
    history.replaceState(null, '', here(Object.fromEntries([...session.drafts].map(([key, text]) => [key, text.trim()]))));
    session.ticked.clear();
    session.refresh();
  };
  return h('input', {
    key: `filter ${name}`,
    type: 'search',
    placeholder: label,
    'aria-label': label,
    value: session.drafts.get(name) ?? current().values[name] ?? '',
    onInput(event) {
      session.drafts.set(name, event.target.value);
      clearTimeout(typing);
      typing = setTimeout(apply, typingPause);
    },
    onKeyDown: event => event.key === 'Enter' && apply(),
  });
}

// chooser is a menu for one value of the address. An option is [value, text].
export function chooser(label, chosen, options, addressFor) {
  const onChange = event => { location.hash = addressFor(event.target.value); };
  return h('select', {key: label, 'aria-label': label, value: chosen, onChange}, options.map(([value, text]) => h('option', {key: value, value}, text)));
}

// queueChoice returns the queue that the address names, or else the likeliest, and a menu of them all.
export async function queueChoice(values) {
  const names = may('queues/names') ? [] : [...session.caller.queues ?? []];
  for (let more = may('queues/names'); more;) {
    const page = await get('queues/names', {limit: 1000, offset: names.length});
    names.push(...page.items);
    more = page.more;
  }
  session.guessedQueue ??= names.includes('default') ? 'default' : names[0];
  const queue = values.queue ?? session.guessedQueue ?? 'default';
  const options = [...new Set([...names, queue])].map(name => [name, name]);
  return {queue, menu: () => chooser('Queue', queue, options, name => here({queue: name}))};
}

const times = [['', 'Any time'], ['1h', 'The last hour'], ['1d', 'The last day'], ['7d', 'The last week'], ['30d', 'The last 30 days']];

export const timeChooser = values => chooser('Time', values.since ?? '', times, since => here({since}));

// A label that is still being typed matches nothing. Were it ignored, an action on all that match would take everything.
export const hasHalfALabel = values => Boolean(values.label) && !/^[^=]+=./.test(values.label);

export const labelAdvice = 'A label is a name and a value, such as order=1234.';

// tabs filter by one value of the address. counts is optional.
export function tabs(name, choices, counts) {
  const chosen = current().values[name];
  const total = counts && Object.values(counts).reduce((sum, n) => sum + n, 0);
  const tab = (value, n) => h('a.tab', {key: value ?? '', href: here({[name]: value}), 'aria-current': chosen === value ? 'true' : undefined},
    value ?? 'all', counts && dim(` ${count(n)}`));
  return bar(tab(undefined, total), choices.map(value => tab(value, counts?.[value])));
}

const chipTexts = {min_incarnation: 'not those of an earlier batch'};

// chips show the filters that came with a link, each with a way to drop it.
export function chips(...names) {
  const {values} = current();
  const set = names.filter(name => values[name]);
  const chip = name => h('a.tab.chip', {key: name, href: here({[name]: undefined}), title: 'Drop this filter'}, `${chipTexts[name] ?? `${name}: ${values[name]}`} ×`);
  return set.length > 0 && bar(set.map(chip));
}

// PastTheEnd is thrown for a page of a list that has become shorter. The list then opens at its start.
export class PastTheEnd extends Error {}

// listed reads the page of a list that the address names.
export async function listed(route, values) {
  const page = await get(route, values).catch(error => {
    throw error.code === 'not_found' && values.after ? new PastTheEnd() : error;
  });
  if (page.items.length === 0 && (Number(values.offset) > 0 || values.after)) throw new PastTheEnd();
  return page;
}

// sliced is a page of a list that has been read whole.
export function sliced(all, offset = 0, size = 50) {
  const start = Number(offset) || 0;
  if (start > 0 && start >= all.length) throw new PastTheEnd();
  return {items: all.slice(start, start + size), more: all.length > start + size};
}

// pager goes on by offset or, if lastOf is given, after the page's last item.
export function pager({items, more}, {first = 'First page', next = 'Next page', lastOf} = {}) {
  const {values} = current();
  const onward = () => lastOf ? {after: lastOf(items.at(-1)), after_incarnation: items.at(-1).queue && items.at(-1).incarnation} : {offset: Number(values.offset ?? 0) + items.length};
  const begun = values.after || Number(values.offset) > 0;
  return (begun || more) && bar(
    begun && h('a.tab', {key: 'first', href: here()}, first),
    more && h('a.tab', {key: 'next', href: here(onward())}, next));
}

// matches is the API's search, for a list that is filtered here.
export const matches = (name, typed = '') => name.toLowerCase().includes(typed.trim().toLowerCase());
