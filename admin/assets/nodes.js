// The processes that lead or work something.

import {pick} from './address.js';
import {get} from './api.js';
import {badge, bar, card, count, dim, empty, facts, h, heading, link, table} from './dom.js';
import {filterBox, listed, matches, pager, sliced} from './lists.js';

const shown = 20;

export async function nodes(values) {
  const page = await listed('nodes', pick(values, 'offset'));
  return () => [
    bar(heading('Nodes')),
    page.items.length > 0
      ? h('div.grid', page.items.map(summary))
      : card('', empty('No process is running, so nothing is worked or delivered.', 'tenure serve --endpoints HOST:2379')),
    pager(page),
  ];
}

export async function node({name, search, offset}) {
  const n = (await get('nodes', {all: true})).items.find(other => other.name === name);
  if (!n) throw Object.assign(new Error(`node ${name} leads and works nothing`), {code: 'not_found'});
  const page = sliced(n.leads.filter(l => matches(l.name, search)), offset);
  return () => [
    bar(heading(name), filterBox('Name of what it leads')),
    card('', nodeFacts(n, n.works)),
    card(`It leads ${count(n.leads.length)}`, page.items.length > 0 ? leadTable(page.items) : empty('Nothing matches.')),
    pager(page),
  ];
}

function leadName(l) {
  if (l.kind === 'queue') return link(l.name, 'jobs', {queue: l.name});
  if (l.kind === 'webhook' || l.kind === 'topic') return link(l.name, l.kind, {name: l.name});
  return [l.owner && `${l.owner} `, l.name];
}

const leadTable = leads => table(leads, l => [l.kind, l.owner, l.name], [['Leads', l => l.kind], ['Name', leadName, 'name'], ['Token', l => l.token, 'number']]);

const work = w => ['Works', [
  link(w.queue, 'jobs', {queue: w.queue}),
  `: ${w.kinds.join(', ')} `,
  w.tenant && `for tenant ${w.tenant} `,
  dim(w.capacity ? `(${w.capacity} at once)` : '(draining)'),
]];

const nodeFacts = (n, works) => facts([['Connected to', n.gateway], ['Member of', n.groups.join(', ')], ...works.map(work)]);

const summary = n => h('div', {key: n.name}, card([n.name, ' ', n.gateway && badge('remote worker')],
  nodeFacts(n, n.works.slice(0, shown)),
  n.leads.length > 0 ? leadTable(n.leads.slice(0, shown)) : !n.gateway && empty('It leads nothing.'),
  Math.max(n.leads.length, n.works.length) > shown && empty(link(`All that it leads and works (${count(n.leads.length + n.works.length)})`, 'node', {name: n.name}))));
