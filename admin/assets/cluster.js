// etcd's members, their backups, and the other places that hold data.

import {pick} from './address.js';
import {get} from './api.js';
import {badge, bar, bytes, card, count, empty, facts, h, heading, moment, table} from './dom.js';
import {listed, pager} from './lists.js';

// Each part is shown even if another cannot be read.
const orProblem = reading => reading.then(value => ({value}), error => {
  if (!error.code) throw error;
  return {problem: error.message};
});

const part = (title, {value, problem}, draw) => card(title, problem ? empty(problem) : draw(value));

export async function cluster(values) {
  const [members, backups, archive, payloads] = await Promise.all([
    get('cluster/status'),
    listed('cluster/backups', {...pick(values, 'offset'), limit: 10}),
    get('archive/status'),
    get('payloads/status'),
  ].map(orProblem));
  return () => [
    bar(heading('Cluster')),
    part('Members', members, page => memberTable(page.items)),
    part('Backups of the last 30 days', backups, page => page.items.length > 0 ? backupTable(page.items) : empty('None has been made.', 'tenure backup FILE')),
    backups.value && pager(backups.value, {first: 'Newest', next: 'Older'}),
    h('div.grid', part('Archive', archive, archiveFacts), part('Payloads', payloads, payloadFacts)),
  ];
}

const memberTable = members => table(members, m => m.id, [
  ['Member', m => [m.name, h('div.dim', m.peer)], 'name'],
  ['State', m => [badge(m.healthy ? 'healthy' : 'unhealthy'), m.leader && badge('leader'), m.learner && badge('catching up')]],
  ['Version', m => m.version],
  ['Size', m => m.bytes && bytes(m.bytes), 'number'],
  ['Problem', m => m.problem, 'wrap'],
]);

const backupTable = backups => table(backups, b => b.taken_at, [
  ['Taken', b => moment(b.taken_at)],
  ['Host', b => b.host, 'name'],
  ['File', b => b.file, 'wrap'],
  ['Has', b => b.archive_bytes ? 'etcd and the archive' : 'etcd'],
]);

const problem = text => text && h('span.red', text);

function archiveFacts(a) {
  if (!a.database) return empty('There is none, so finished jobs are kept only in etcd.');
  return facts([
    ['Database', a.database],
    ['Behind by', a.lag],
    ['Size', [bytes(a.bytes), ' ', a.full && badge('full')]],
    ['Gaps', a.gaps.length > 0 && a.gaps.map(gap => h('div', `${gap.why.replace('_', ' ')}, until `, moment(gap.to)))],
    ['Problem', problem(a.problem)],
  ]);
}

const payloadFacts = p => facts([
  ['Large ones go to', [p.place ?? 'nowhere', ' ', p.full && badge('full')]],
  ['Blobs', count(p.blobs)],
  ['Data keys', count(p.data_keys)],
  ['This node lacks', problem(p.lacks.join(', '))],
  ['Problem', problem(p.problem)],
]);
