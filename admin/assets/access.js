// The API keys, and the audit trail.

import {actionsColumn, button} from './actions.js';
import {pick} from './address.js';
import {get, post, refusal} from './api.js';
import {confirm, showSecret} from './dialog.js';
import {badge, bar, card, count, dim, empty, h, heading, link, moment, table, when} from './dom.js';
import {keyFields} from './fields.js';
import {fillForAnswer} from './forms.js';
import {filterBox, listed, pager, tabs, timeChooser} from './lists.js';
import {sayDone} from './toast.js';

function scopeOf(key) {
  const parts = ['queues', 'topics', 'tenant', 'credentials'].filter(part => key[part]);
  return parts.length > 0 ? parts.map(part => h('div', `${part}: ${[key[part]].flat().join(', ')}`)) : dim('everything');
}

export async function keys(values) {
  const page = await listed('keys/list', pick(values, 'offset'));
  return () => [
    bar(heading('Keys'), button('New key', 'Keys', 'keys/create', createKey)),
    card('', page.items.length === 0 ? empty('There are no keys yet.', 'tenure keys create NAME --role ROLE') : table(page.items, k => k.name, [
      ['Key', k => link(k.name, 'audit', {actor: k.name}), 'name'],
      ['Role', k => k.role],
      ['Reaches', scopeOf, 'name'],
      ['Created', k => [when(k.created_at), h('div.dim', `by ${k.created_by}`)]],
      ['Expires', k => when(k.expires_at)],
      actionsColumn(k => button('Revoke', `Key ${k.name}`, 'keys/revoke', () => revoke(k), {danger: true})),
    ])),
    pager(page),
  ];
}

async function createKey() {
  const form = {title: 'New key', label: 'Create', fields: keyFields};
  const {name, key} = await fillForAnswer(form, entered => post('keys/create', entered), (answer, doubt) => `Key ${answer.name}: ${doubt}created.`);
  if (key) await showSecret(`The key ${name}`, 'Copy it now. It is shown only once.', key);
}

async function revoke({name, created_at: created}) {
  if (!await confirm(`Revoke key ${name}? Whatever uses it stops working within a second.`, 'Revoke')) return;
  const stored = (await get('keys/list', {all: true})).items.find(k => k.name === name);
  if (stored && stored.created_at !== created) throw refusal('it has been revoked, and made anew');
  await post('keys/revoke', {name});
  sayDone(`Key ${name}: revoked.`);
}

export async function audit(values) {
  const page = await listed('audit/list', pick(values, 'actor', 'record', 'operation', 'outcome', 'since', 'after'));
  return () => [
    bar(heading('Audit trail')),
    bar(filterBox('Exact actor', 'actor'), filterBox('Exact id or name', 'record'), filterBox('Operation, as jobs or jobs/cancel', 'operation'), timeChooser(values)),
    tabs('outcome', ['succeeded', 'begun', 'failed', 'refused']),
    card('', page.items.length === 0 ? empty('No entry matches.') : table(page.items, e => e.id, [
      ['When', e => moment(e.time)],
      ['Who', e => [e.actor, h('div.dim', [e.role, e.from].filter(Boolean).join(', '))], 'name'],
      ['Operation', e => e.operation, 'name'],
      ['On', e => [e.record, e.queue && h('div.dim', `in ${e.queue}`)], 'name'],
      ['Outcome', outcomeOf],
      ['Details', e => dim(e.details), 'wrap'],
    ])),
    pager(page, {first: 'Newest', next: 'Older', lastOf: e => e.id}),
  ];
}

const outcomeOf = e => [
  badge(e.outcome),
  e.code && h('div.dim', e.code),
  e.count > 0 && h('div.dim', `${count(e.count)} jobs`),
  e.unrecorded > 0 && h('div.dim', `after ${count(e.unrecorded)} without an entry`),
];
