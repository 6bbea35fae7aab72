// The page of one webhook.

import {action, button} from './actions.js';
import {pick} from './address.js';
import {get, post} from './api.js';
import {badge, bar, card, count, counted, dim, empty, facts, h, heading, link, moment, stale, table, when} from './dom.js';
import {replayFields} from './fields.js';
import {formButton} from './forms.js';
import {filterBox, listed, pager, tabs, timeChooser} from './lists.js';
import {listAt} from './places.js';
import {sayBusy, sayDone, sayFailed} from './toast.js';
import {editButton, givenUp, pauseOrResumeWebhook, refOf, rotateButton, trouble} from './webhooks.js';

const shownLosses = 20;

export const answer = a => [a.code, a.excerpt].filter(Boolean).join(' ');

// orError lets the page show what it can of a corrupt webhook, or to a viewer.
function orError(error) {
  if (error.status !== 500 && error.code !== 'forbidden') throw error;
  return {items: [], error};
}

export async function webhook(values) {
  const {name} = values;
  const type = values.type && `*${values.type}*`;
  const [w, log, lost] = await Promise.all([
    get('webhooks/get', {name}),
    listed('webhooks/log', {...pick(values, 'name', 'outcome', 'since', 'offset'), id: values.event, type, limit: 25}).catch(orError),
    get('webhooks/given-up', {name, limit: shownLosses}).catch(orError),
  ]);
  const next = w.status.lag > 0 ? await firstUnfinished(w) : undefined;
  return () => [
    bar(heading(w.name, badge(w.status.state), stale(w)), buttons(w, next, lost.items.length > 0)),
    h('div.grid', card('Status', statusFacts(w, next)), card('Spec', specFacts(w))),
    lost.items.length > 0 && card(lost.more ? `Given up: the oldest ${shownLosses} records` : 'Given up', lossTable(lost.items, w)),
    bar(h('h2.inline', 'Delivery log'), tabs('outcome', ['succeeded', 'failed']), filterBox('Event id', 'event'), filterBox('Event type', 'type'), timeChooser(values)),
    card('', log.items.length > 0 ? logTable(log.items, w) : emptyLog(w, log, values)),
    pager(log, {first: 'Newest', next: 'Older'}),
  ];
}

// firstUnfinished is the event that a skip would give up. Of one that is no longer retained, it has only the number.
async function firstUnfinished({topic, status}) {
  const number = status.cursor + 1;
  const {items} = await get('events/list', {topic, after: status.cursor, limit: 1}).catch(() => ({items: []}));
  return items.find(e => e.number === number) ?? {number};
}

const eventLink = (text, id, w) => link(text, 'event', {topic: w.topic, id, webhook: w.name});

function buttons(w, next, hasLosses) {
  const {name, status: s} = w;
  const subject = `Webhook ${name}`;
  const ref = refOf(w);
  return [
    pauseOrResumeWebhook(w),
    button('Send a test', subject, 'webhooks/test', () => sendTest(ref)),
    next && action(`Skip event ${next.number}`, subject, 'webhooks/skip', {...ref, number: next.number}, {
      done: `event ${next.number} skipped`,
      question: `Give up event ${next.number} of webhook ${name}${next.id ? `, which is ${next.id}, of type ${next.type}` : ''}? You can retry it while it is retained.`,
    }),
    s.cursor > 0 && replayButton(w),
    hasLosses && action('Retry given up', subject, 'webhooks/retry-given-up', ref, {done: r => `${counted(r.count, 'event')} will be sent again`}),
    s.replays > 0 && action('Cancel replays', subject, 'webhooks/cancel-replays', ref,
      {done: 'replays cancelled', question: `Cancel the ${counted(s.replays, 'replay')} of webhook ${name}? Events that were being retried are given up again.`}),
    !w.corrupt && editButton(w),
    !w.corrupt && rotateButton(w),
    action('Delete', subject, 'webhooks/delete', ref,
      {done: 'deleted', question: `Delete webhook ${name}, with its cursor and its secret? This cannot be undone.`, goTo: listAt('webhooks')}),
  ];
}

async function sendTest(ref) {
  const subject = `Webhook ${ref.name}`;
  sayBusy(`${subject}: sending a test…`);
  const attempt = await post('webhooks/test', ref).catch(error => ({excerpt: error.message}));
  if (attempt.succeeded) sayDone(`${subject}: the test succeeded: ${answer(attempt)}`);
  else sayFailed(`${subject}: the test failed: ${attempt.code ? 'the receiver answered ' : ''}${answer(attempt)}`);
}

function replayButton(w) {
  const {cursor} = w.status;
  const save = async range => {
    const {count: events} = await post('webhooks/replay', {...refOf(w), ...range});
    return `Webhook ${w.name}: ${counted(events, 'event')} will be sent again${events === 0 ? ', since its types take none of those' : ''}.`;
  };
  const form = {label: 'Replay', note: 'Send these events again?', fields: replayFields, record: {from: cursor, to: cursor}, save};
  return formButton('Replay', `Webhook ${w.name}`, 'webhooks/replay', form);
}

function statusFacts(w, next) {
  const s = w.status;
  return facts([
    ['Problem', trouble(w) && h('span.red', trouble(w))],
    ['Failing since', moment(s.failing_since)],
    ['Next attempt', moment(s.next_attempt)],
    ['Leader', s.leader && `${s.leader}, token ${s.token}`],
    ['Generation', s.fresh ? w.generation : `${w.generation}, but this status is of ${s.generation}`],
    ['Cursor', count(s.cursor)],
    ['Lag', count(s.lag)],
    ['First unfinished', next?.id && [eventLink(`${next.number}: ${next.id}`, next.id, w), dim(` ${next.type}`)]],
    ['Held behind their keys', s.held && `${count(s.held)}${s.held_full ? ', and no new event is taken up' : ''}`],
    ['Last success', when(s.last_success)],
    ['Replays waiting', s.replays || undefined],
    ['Given up', count(givenUp(s))],
  ]);
}

function order(w) {
  if (w.ordered_by_key) return `${w.parallel ?? 1} at once, in order by key`;
  return w.parallel > 1 ? `${w.parallel} in parallel` : 'in order';
}

const specFacts = w => facts([
  ['Topic', w.topic && link(w.topic, 'topic', {name: w.topic})],
  ['URL', w.url],
  ['Types', w.types?.join(', ') ?? 'all'],
  ['Headers', w.headers?.join(', ')],
  ['Calls', order(w)],
  ['Events in a call', w.call_events],
  ['Rate', w.rate && `${w.rate} a second`],
  ['Timeout', w.timeout],
  ['Attempts', w.max_attempts],
  ['Tried for', w.max_age],
  ['Backlog limit', w.max_backlog],
  ['Alert topic', w.alert_topic],
  ['OAuth client', w.oauth_client_id],
  ['Old secret signs until', moment(w.overlap_ends)],
  ['Public key', w.public_key && h('code', w.public_key)],
]);

const lossTable = (items, w) => table(items, (g, i) => [g.first, i], [
  ['Events', g => g.id ? eventLink(`${g.first}: ${g.id}`, g.id, w) : [g.first, g.last > g.first && ` to ${g.last}`], 'name'],
  ['When', g => when(g.time)],
  ['Reason', g => g.reason],
  ['Type', g => g.type, 'name'],
  ['Last answer', g => g.error, 'wrap'],
]);

const logTable = (entries, w) => table(entries, e => [e.number, e.time], [
  ['Event', e => [eventLink(e.id, e.id, w), h('div.dim', `${e.type}, number ${e.number}`)], 'name'],
  ['When', e => when(e.time)],
  ['Outcome', e => [badge(e.succeeded ? 'succeeded' : 'failed'), e.replay && badge('replay'), e.events > 1 && dim(` with ${count(e.events - 1)} more`)]],
  ['Took', e => e.duration, 'number'],
  ['Answer', answer, 'wrap'],
]);

function emptyLog(w, log, values) {
  if (log.error) return empty(log.error.message);
  if (w.no_log) return empty('This webhook keeps no log.');
  if (values.outcome || values.event || values.type || values.since) return empty('No call in the log matches these filters.');
  return empty('Nothing has been sent yet.', 'tenure events publish TOPIC --type TYPE --data JSON');
}
