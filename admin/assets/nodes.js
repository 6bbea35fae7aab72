import {pick} from './address.js';
import {bar, card, count, dim, empty, facts, h, heading, link, table} from './dom.js';
import {listed, pager} from './lists.js';

const shown = 100;

export async function nodes(values) {
  const page = await listed('nodes', pick(values, 'offset'));
  return () => [
    bar(heading('Nodes')),
    page.items.length > 0
      ? h('div.grid', page.items.map(node))
      : card('', empty('No process is running, so nothing is worked or delivered.', 'tenure serve --endpoints HOST:2379')),
    pager(page),
  ];
}

function name(l) {
  if (l.kind === 'queue') return link(l.name, 'jobs', {queue: l.name});
  if (l.kind === 'webhook' || l.kind === 'topic') return link(l.name, l.kind, {name: l.name});
  return [l.owner && `${l.owner} `, l.name];
}

const works = w => ['Works', [link(w.queue, 'jobs', {queue: w.queue}), `: ${w.kinds.join(', ')} `, dim(w.capacity ? `(${w.capacity} at once)` : '(draining)')]];

const node = n => h('div', {key: n.name}, card(n.name,
  facts([['Member of', n.groups.join(', ')], ...n.works.slice(0, shown).map(works)]),
  n.works.length > shown && empty(`and ${count(n.works.length - shown)} more queues`),
  n.leads.length === 0
    ? empty('It leads nothing.')
    : table(n.leads.slice(0, shown), l => [l.kind, l.owner, l.name], [['Leads', l => l.kind], ['Name', name, 'name'], ['Token', l => l.token, 'number']]),
  n.leads.length > shown && empty(`and ${count(n.leads.length - shown)} more:`, 'tenure leaders')));
