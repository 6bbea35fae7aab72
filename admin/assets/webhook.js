// The page of one webhook.

import {action, button} from './actions.js';
import {href, pick} from './address.js';
import {get, post} from './api.js';
import {badge, bar, card, count, counted, dim, empty, facts, h, heading, link, moment, stale, table, when} from './dom.js';
import {replayFields} from './fields.js';
import {formButton} from './forms.js';
import {filterBox, listed, pager, tabs} from './lists.js';
import {sayBusy, sayDone, sayFailed} from './toast.js';
import {editButton, givenUp, pauseOrResumeWebhook, rotateButton, trouble} from './webhooks.js';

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
    listed('webhooks/log', {...pick(values, 'name', 'outcome', 'offset'), id: values.event, type, limit: 25}).catch(orError),
    get('webhooks/given-up', {name, limit: shownLosses}).catch(orError),
  ]);
  return () => [
    bar(heading(w.name, badge(w.status.state), stale(w)), buttons(w, lost.items.length > 0)),
    h('div.grid', card('Status', statusFacts(w)), card('Spec', specFacts(w))),
    lost.items.length > 0 && card(lost.more ? `Given up: the oldest ${shownLosses} records` : 'Given up', lossTable(lost.items, w.topic)),
    bar(h('h2.inline', 'Delivery log'), tabs('outcome', ['succeeded', 'failed']), filterBox('Event id', 'event'), filterBox('Event type', 'type')),
    card('', log.items.length > 0 ? logTable(log.items, w.topic) : emptyLog(w, log, values)),
    pager(log, {first: 'Newest', next: 'Older'}),
  ];
}

function buttons(w, hasLosses) {
  const {name, status: s} = w;
  const subject = `Webhook ${name}`;
  const blocking = s.cursor + 1;
  return [
    pauseOrResumeWebhook(w),
    button('Send a test', subject, () => sendTest(name)),
    s.lag > 0 && action(`Skip event ${blocking}`, subject, 'webhooks/skip', {name, number: blocking},
      {done: `event ${blocking} skipped`, question: `Give up event ${blocking} of webhook ${name}? You can retry it while it is retained.`}),
    s.cursor > 0 && replayButton(w),
    hasLosses && action('Retry given up', subject, 'webhooks/retry-given-up', {name}, {done: r => `${counted(r.count, 'event')} will be sent again`}),
    s.replays > 0 && action('Cancel replays', subject, 'webhooks/cancel-replays', {name},
      {done: 'replays cancelled', question: `Cancel the ${counted(s.replays, 'replay')} of webhook ${name}? Events that were being retried are given up again.`}),
    !w.corrupt && editButton(w),
    !w.corrupt && rotateButton(w),
    action('Delete', subject, 'webhooks/delete', {name},
      {done: 'deleted', question: `Delete webhook ${name}, with its cursor and its secret? This cannot be undone.`, then: href('webhooks')}),
  ];
}

async function sendTest(name) {
  sayBusy(`Webhook ${name}: sending a test…`);
  const attempt = await post('webhooks/test', {name}).catch(error => ({excerpt: error.message}));
  if (attempt.succeeded) sayDone(`Webhook ${name}: the test succeeded: ${answer(attempt)}`);
  else sayFailed(`Webhook ${name}: the test failed: ${attempt.code ? 'the receiver answered ' : ''}${answer(attempt)}`);
}

function replayButton({name, status}) {
  const save = async ({from, to}) => {
    await post('webhooks/replay', {name, from, to});
    return `Webhook ${name}: ${counted(to - from + 1, 'event')} will be sent again.`;
  };
  const form = {label: 'Replay', note: 'Send these events again?', fields: replayFields, record: {from: status.cursor, to: status.cursor}, save};
  return formButton('Replay', `Webhook ${name}`, form);
}

function statusFacts(w) {
  const s = w.status;
  return facts([
    ['Problem', trouble(w) && h('span.red', trouble(w))],
    ['Failing since', moment(s.failing_since)],
    ['Next attempt', moment(s.next_attempt)],
    ['Leader', s.leader && `${s.leader}, token ${s.token}`],
    ['Generation', s.fresh ? w.generation : `${w.generation}, but this status is of ${s.generation}`],
    ['Cursor', count(s.cursor)],
    ['Lag', count(s.lag)],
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
  ['Public key', w.public_key && h('code', w.public_key)],
]);

const lossTable = (items, topic) => table(items, (g, i) => [g.first, i], [
  ['Events', g => g.id ? link(`${g.first}: ${g.id}`, 'event', {topic, id: g.id}) : [g.first, g.last > g.first && ` to ${g.last}`], 'name'],
  ['When', g => when(g.time)],
  ['Reason', g => g.reason],
  ['Type', g => g.type, 'name'],
  ['Last answer', g => g.error, 'wrap'],
]);

const logTable = (entries, topic) => table(entries, e => [e.number, e.time], [
  ['Event', e => [link(e.id, 'event', {topic, id: e.id}), h('div.dim', `${e.type}, number ${e.number}`)], 'name'],
  ['When', e => when(e.time)],
  ['Outcome', e => [badge(e.succeeded ? 'succeeded' : 'failed'), e.replay && badge('replay'), e.events > 1 && dim(` with ${count(e.events - 1)} more`)]],
  ['Took', e => e.duration, 'number'],
  ['Answer', answer, 'wrap'],
]);

function emptyLog(w, log, values) {
  if (log.error) return empty(log.error.message);
  if (w.no_log) return empty('This webhook keeps no log.');
  if (values.outcome || values.event || values.type) return empty('No call in the log matches these filters.');
  return empty('Nothing has been sent yet.', 'tenure events publish TOPIC --type TYPE --data JSON');
}
