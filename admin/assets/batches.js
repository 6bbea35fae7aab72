import {action, seen} from './actions.js';
import {pick} from './address.js';
import {get} from './api.js';
import {badge, bar, card, count, counted, empty, facts, h, heading, link, moment, progress, table, when} from './dom.js';
import {jobTable} from './jobs.js';
import {filterBox, listed, pager, queueChoice, tabs} from './lists.js';
import {listAt} from './places.js';

const unsuccessful = b => b.failed + b.cancelled + b.expired;
const hasEnded = b => b.state !== 'open' && b.state !== 'closed';

function howFar(b) {
  const finished = b.total - b.unfinished;
  return [progress(finished, b.total, `Progress of batch ${b.name}`), ` ${count(finished)} of ${count(b.total)}`];
}

export async function batches(values) {
  const {queue, menu} = await queueChoice(values);
  const page = await listed('batches/list', {...pick(values, 'search', 'state', 'offset'), queue});
  const nothing = values.search || values.state ? ['No batch matches these filters.'] : ['This queue has no batches.', 'tenure jobs enqueue KIND --batch NAME --lines FILE'];
  return () => [
    bar(heading('Batches'), menu(), filterBox('Name')),
    tabs('state', ['open', 'closed', 'succeeded', 'failed', 'cancelled']),
    card('', page.items.length === 0 ? empty(...nothing) : table(page.items, b => b.name, [
      ['Batch', b => link(b.name, 'batch', {queue, name: b.name}), 'name'],
      ['State', b => badge(b.state)],
      ['Progress', howFar],
      ['Without success', b => h(unsuccessful(b) > 0 ? 'span.red' : 'span.dim', count(unsuccessful(b))), 'number'],
      ['Opened', b => when(b.opened_at)],
      ['Ended', b => when(b.finished_at)],
    ])),
    pager(page),
  ];
}

export async function batch({queue, name}) {
  const b = await get('batches/get', {queue, name});
  const members = {queue: b.queue, batch: name, min_incarnation: b.incarnation};
  const listedMembers = (await get('jobs/list', {...members, state: ['failed', 'cancelled', 'expired']})).items;
  const title = unsuccessful(b) > listedMembers.length ? 'The newest members that did not succeed' : 'Members that did not succeed';
  const jobsIn = (state, n) => n > 0 && link(count(n), 'jobs', {...members, state});
  const jobLink = ({queue, name}) => h('div', link(name, 'job', {queue, id: name}));
  return () => [
    bar(heading(b.name, badge(b.state)), buttons(b)),
    h('div.grid',
      card('Members', facts([
        ['Finished', howFar(b)],
        ['Unfinished', jobsIn('unfinished', b.unfinished)],
        ['Succeeded', jobsIn('succeeded', b.succeeded)],
        ['Failed', jobsIn('failed', b.failed)],
        ['Cancelled', jobsIn('cancelled', b.cancelled)],
        ['Expired', jobsIn('expired', b.expired)],
        ['Started by run', b.parent && jobLink(b.parent)],
        ['Followed by', b.follow_ups?.map(jobLink)],
        ['Problem', (b.problem || b.timed_out) && h('span.red', b.problem ?? 'It was never closed.')],
      ])),
      card('Times', facts([
        ['Opened', moment(b.opened_at)],
        ['Must be closed by', b.state === 'open' && moment(b.close_by)],
        ['Closed', moment(b.closed_at)],
        ['Ended', moment(b.finished_at)],
      ]))),
    listedMembers.length > 0 && card(title, jobTable(listedMembers, false)),
  ];
}

function buttons(b) {
  const {queue, name} = b;
  const subject = `Batch ${name}`;
  const ref = {queue, name, ...seen(b)};
  const asShown = {...ref, if_state: b.state};
  return [
    unsuccessful(b) > 0 && action('Retry members', subject, 'batches/retry', asShown,
      {done: answer => `${counted(answer.count, 'member')} retried`, question: `Retry the ${counted(unsuccessful(b), 'member')} of batch ${name} that did not succeed?`}),
    b.state === 'open' && action('Close', subject, 'batches/close', ref, {done: 'closed', question: `Close batch ${name}? Only its own members can then add to it.`}),
    !hasEnded(b) && action('Cancel batch', subject, 'batches/cancel', ref, {done: 'cancelled', question: `Cancel batch ${name}, and its ${counted(b.unfinished, 'unfinished member')}?`}),
    hasEnded(b) && action('Delete', subject, 'batches/delete', asShown, {done: 'deleted', question: `Delete batch ${name}? Its members stay.`, goTo: listAt('batches')}),
  ];
}
