import {get} from './api.js';
import {card, count, empty, facts, h, link, table} from './dom.js';

const shown = 100;

export async function nodes() {
  const {items: all} = await get('nodes', {limit: 1000});
  return [
    h('div.bar', h('h1', 'Nodes')),
    all.length > 0 ? h('div.grid', all.map(node)) : card('', empty('No process is running, so nothing is worked or delivered.', 'tenure serve --endpoints HOST:2379')),
  ];
}

function name(l) {
  if (l.kind === 'queue') return link(l.name, 'jobs', {queue: l.name});
  return l.kind === 'webhook' ? link(l.name, 'webhook', {name: l.name}) : [l.owner && `${l.owner} `, l.name];
}

const node = n => card(n.name,
  facts([
    ['Member of', n.groups.join(', ')],
    ...n.works.map(w => ['Works', [link(w.queue, 'jobs', {queue: w.queue}), `: ${w.kinds.join(', ')} `, h('span.dim', w.capacity ? `(${w.capacity} at once)` : '(draining)')]]),
  ]),
  n.leads.length === 0 ? empty('It leads nothing.') : table(n.leads.slice(0, shown), [['Leads', l => l.kind], ['Name', name], ['Token', l => l.token, 'number']]),
  n.leads.length > shown && empty(`and ${count(n.leads.length - shown)} more:`, 'tenure leaders'));
