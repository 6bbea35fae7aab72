// The outboxes in PostgreSQL, as their relays have last found them.

import {action, actionsColumn} from './actions.js';
import {get} from './api.js';
import {badge, bar, card, count, counted, empty, facts, h, heading, moment, table, when} from './dom.js';

export async function outbox() {
  const all = await get('outbox/status');
  return () => [
    bar(heading('Outbox')),
    all.length === 0 ? card('', empty('No outbox has been relayed.', 'tenure serve --outbox postgres://…')) : all.map(one),
  ];
}

const one = o => h('div', {key: o.id}, card([o.database, ' ', o.stale && badge('stale', 'No node relays it.')],
  facts([
    ['Relayed by', [o.node, ', ', when(o.at)]],
    ['Behind by', o.lag],
    ['Waiting', count(o.waiting)],
    ['Held', o.held > 0 && [count(o.held), o.holds.map(why => h('div.dim', why))]],
    ['Refused', o.refused > 0 && count(o.refused)],
    ['Rows lost to a restore', moment(o.gap)],
    ['Problem', o.problem && h('span.red', o.problem)],
  ]),
  o.refusals.length > 0 && table(o.refusals, r => r.row, [
    ['Row', r => r.row, 'number'],
    ['Is', r => r.sort],
    ['Written', r => when(r.created)],
    ['Refused since', r => r.problem, 'wrap'],
    actionsColumn(r => rowButtons(o, r)),
  ])));

function rowButtons({id}, {row, sort}) {
  const subject = `Outbox row ${row}`;
  return [
    action('Send again', subject, 'outbox/retry', {id, row}, {done: answer => `${counted(answer.count, 'row')} will be sent again`}),
    action('Delete', subject, 'outbox/delete', {id, row}, {done: answer => `${counted(answer.count, 'row')} deleted`, question: `Delete row ${row}? Its ${sort} is then lost.`}),
  ];
}
