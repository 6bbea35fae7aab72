// The pages of topics, and of one event.

import {action, actionsColumn, seen} from './actions.js';
import {href, pick} from './address.js';
import {get, post} from './api.js';
import {badge, bar, card, content, count, dim, empty, facts, h, heading, json, labelTexts, link, moment, omission, table, when} from './dom.js';
import {topicFields} from './fields.js';
import {formButton, settingsOf} from './forms.js';
import {PastTheEnd, filterBox, hasHalfALabel, labelAdvice, listed, pager, timeChooser} from './lists.js';
import {answer} from './webhook.js';

const eventsPerPage = 25;

const marks = t => [t.full && badge('full'), t.corrupt && badge('corrupt', t.corrupt)];

export async function topics(values) {
  const page = await listed('topics/list', pick(values, 'search', 'offset'));
  const nothing = values.search ? ['No topic has that in its name.'] : ['There are no topics yet.', 'tenure events publish TOPIC --type TYPE --data JSON'];
  return () => [
    bar(heading('Topics'), filterBox('Name')),
    card('', page.items.length === 0 ? empty(...nothing) : table(page.items, t => t.name, [
      ['Topic', t => [link(t.name, 'topic', {name: t.name}), ' ', marks(t)], 'name'],
      ['Events retained', t => count(t.last - t.first + 1), 'number'],
      ['Bytes', t => count(t.bytes), 'number'],
      ['Last number', t => count(t.last), 'number'],
      ['Without a number yet', t => count(t.pending), 'number'],
      actionsColumn(limitsButton),
    ])),
    pager(page),
  ];
}

function limitsButton(t) {
  const save = async settings => {
    await post('topics/update', {name: t.name, ...settings, was: settingsOf(t, topicFields)});
    return `Topic ${t.name}: limits saved.`;
  };
  return formButton('Limits', `Topic ${t.name}`, 'topics/update', {fields: topicFields, record: t, save});
}

// latestEvents lists them newest first, so its pages go on below the number in "after".
async function latestEvents(t, after) {
  const newest = Math.min(t.last, Number(after) - 1 || t.last);
  if (after && newest < t.first) throw new PastTheEnd();
  const oldest = Math.max(t.first, newest - eventsPerPage + 1);
  const {items} = newest < oldest ? {items: []} : await get('events/list', {topic: t.name, after: oldest - 1, limit: newest - oldest + 1});
  return {items: items.toReversed(), more: items.length > 0 && oldest > t.first};
}

// eventsOf returns a page of them, and what to say if that is empty.
async function eventsOf(t, {after, label, since}) {
  if (hasHalfALabel({label})) return [{items: []}, labelAdvice];
  if (label || since) return [await listed('events/list', {topic: t.name, after, label, since, limit: eventsPerPage}), 'No event matches these filters.'];
  return [await latestEvents(t, after), 'It retains no event.'];
}

export async function topic(values) {
  const {name} = values;
  const isFiltered = values.label || values.since;
  const t = await get('topics/get', {name});
  const [page, nothing] = await eventsOf(t, values);
  return () => [
    bar(heading(t.name, marks(t)), h('a.tab', {href: href('webhooks', {topic: name})}, 'Its webhooks'), limitsButton(t)),
    bar(filterBox('Label, as order=1234', 'label'), timeChooser(values)),
    card(isFiltered ? 'Events, oldest first' : 'Events', page.items.length === 0 ? empty(nothing) : table(page.items, e => e.number, [
      ['Number', e => e.number, 'number'],
      ['Id', e => link(e.id, 'event', {topic: name, id: e.id}), 'name'],
      ['Type', e => e.type, 'name'],
      ['Ordering key', e => e.ordering_key, 'name'],
      ['When', e => when(e.time)],
    ])),
    pager(page, {...!isFiltered && {first: 'Newest', next: 'Older'}, lastOf: e => e.number}),
  ];
}

export async function event(values) {
  const e = await get('events/get', pick(values, 'topic', 'id'));
  const fates = await listed('events/fates', {...pick(values, 'topic', 'id', 'webhook', 'offset'), limit: 25}).catch(error => {
    if (!values.webhook || !['not_found', 'invalid'].includes(error.code)) throw error;
    return {items: []};
  });
  return () => [
    bar(heading(e.id)),
    card('Event', facts([
      ['Topic', link(e.topic, 'topic', {name: e.topic})],
      ['Type', e.type],
      ['Number', e.number || 'none yet'],
      ['Published', moment(e.time)],
      ['Ordering key', e.ordering_key],
      ['Labels', labelTexts(e.labels).join(', ')],
      ['Content type', e.content_type],
    ])),
    bar(h('h2.inline', 'At each webhook'), filterBox('Exact webhook', 'webhook')),
    card('', fates.items.length === 0 ? empty(values.webhook ? 'Its topic has no webhook of that name.' : 'Its topic has no webhooks.') : fateTable(fates.items, e)),
    pager(fates),
    omission(e),
    json('Payload', e.data),
    e.data_base64 && content('Payload, in base64', e.data_base64),
  ];
}

const fateTable = (fates, e) => table(fates, f => f.webhook, [
  ['Webhook', f => link(f.webhook, 'webhook', {name: f.webhook, event: e.id}), 'name'],
  ['Fate', f => [badge(f.state.replace('_', ' ')), f.reason && dim(` ${f.reason}`)]],
  ['Logged calls', f => count(f.attempts.length), 'number'],
  ['Last call', f => when(f.attempts[0]?.time)],
  ['Last answer', f => f.attempts[0] && answer(f.attempts[0]), 'wrap'],
  actionsColumn(f => f.state !== 'waiting' && f.state !== 'filtered' && action('Send again', `Webhook ${f.webhook}`, 'events/resend', {id: e.id, webhook: f.webhook, ...seen(f)}, {
    done: `event ${e.id} will be sent again`,
    question: f.state !== 'given_up' && `Send event ${e.id} to webhook ${f.webhook}? Its fate there is: ${f.state.replace('_', ' ')}.`,
  })),
]);
