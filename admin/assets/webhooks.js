import {action, get} from './api.js';
import {badge, card, count, empty, facts, filter, h, link, pager, stale, table, when} from './dom.js';

const answer = a => [a.code, a.excerpt].filter(Boolean).join(' ');

// trouble says why a webhook is not delivering.
function trouble({corrupt, disabled, status}) {
  if (status.state === 'leaderless') return 'no process that delivers webhooks is running, or none has its key';
  if (status.state === 'stalled') return 'an event is waiting, and no call has been answered lately';
  return corrupt ?? disabled ?? status.blocked ?? status.failing;
}

// A URL's path and query can hold a token, so a list shows only its host.
const host = url => url.match(/^\w+:\/\/(?:[^@/]*@)?([^/?#]*)/)?.[1];

export async function webhooks(values) {
  const [page, topics] = await Promise.all([get('webhooks/list', values), get('topics/list', {limit: 20})]);
  return [
    h('div.bar', h('h1', 'Webhooks'), filter('Name', 'webhooks', values, 'search')),
    card('', page.items.length === 0
      ? (values.search ? empty('No webhook has that in its name.') : empty('There are no webhooks yet.', 'tenure webhooks create NAME --topic TOPIC --url URL'))
      : table(page.items, [
        ['Webhook', w => link(w.name, 'webhook', {name: w.name})],
        ['Topic', w => w.topic],
        ['Host', w => host(w.url)],
        ['State', w => [badge(w.status.state), stale(w)]],
        ['Lag', w => count(w.status.lag), 'number'],
        ['Given up', w => count(w.status.given_up), 'number'],
        ['Last success', w => when(w.status.last_success)],
        ['Leader', w => w.status.leader ?? when()],
        ['', pauseOrResume, 'actions'],
      ])),
    pager('webhooks', values, page),
    topics.items.length > 0 && card(topics.more ? 'The first 20 topics' : 'Topics', table(topics.items, [
      ['Topic', t => [t.name, ' ', t.full && badge('full'), t.corrupt && badge('corrupt', t.corrupt)]],
      ['Events retained', t => count(t.last - t.first + 1), 'number'],
      ['Bytes', t => count(t.bytes), 'number'],
      ['Last number', t => count(t.last), 'number'],
      ['Without a number yet', t => count(t.pending), 'number'],
    ])),
  ];
}

const pauseOrResume = ({name, paused, disabled}) => paused || disabled ? action('Resume', 'webhooks/resume', {name}) : action('Pause', 'webhooks/pause', {name});

export async function webhook(values) {
  const {name} = values;
  const [w, lost] = await Promise.all([get('webhooks/get', {name}), get('webhooks/given-up', values).catch(error => ({items: [], error}))]);
  const s = w.status, blocking = s.cursor + 1;
  return [
    h('div.bar', h('h1', w.name, badge(s.state), stale(w)),
      pauseOrResume(w),
      action('Send a test', 'webhooks/test', {name}, {done: a => `The test ${a.succeeded ? 'succeeded' : 'failed'}: ${answer(a)}`}),
      s.lag > 0 && action(`Skip event ${blocking}`, 'webhooks/skip', {name, number: blocking}, {question: `Give up event ${blocking}? You can retry it while it is retained.`}),
      s.cursor > 0 && action('Replay', 'webhooks/replay', {name}, {question: 'Send these events again?', numbers: {from: s.cursor, to: s.cursor}}),
      s.replays > 0 && action('Cancel replays', 'webhooks/cancel-replays', {name}),
      lost.items.length > 0 && action('Retry given up', 'webhooks/retry-given-up', {name}, {done: r => `${count(r.count)} will be sent again.`}),
      action('Delete', 'webhooks/delete', {name}, {question: `Delete webhook ${name}, with its cursor and its secret? This cannot be undone.`, then: '#webhooks'})),
    h('div.grid',
      card('Status', facts([
        ['Problem', s.state !== 'active' && s.state !== 'paused' && h('span.red', trouble(w))],
        ['Leader', s.leader && `${s.leader}, token ${s.token}`],
        ['Generation', s.fresh ? w.generation : `${w.generation}, but this status is of ${s.generation}`],
        ['Cursor', count(s.cursor)], ['Lag', count(s.lag)], ['Last success', when(s.last_success)],
        ['Failing since', s.failing_since && when(s.failing_since)], ['Next attempt', s.next_attempt && when(s.next_attempt)],
        ['Replays waiting', s.replays || undefined], ['Ever given up', count(s.given_up)]])),
      card('Spec', facts([
        ['Topic', w.topic], ['URL', w.url], ['Types', w.types?.join(', ') ?? 'all'], ['Headers', w.headers?.join(', ')],
        ['Calls', w.parallel > 1 ? `${w.parallel} in parallel` : 'in order'], ['Rate', w.rate && `${w.rate} a second`], ['Timeout', w.timeout],
        ['Attempts', w.max_attempts], ['Tried for', w.max_age], ['Backlog limit', w.max_backlog], ['Alert topic', w.alert_topic]]))),
    card('Recent attempts', s.attempts.length === 0 ? empty('Nothing has been sent yet.', 'tenure events publish TOPIC --type TYPE --data JSON') : table(s.attempts.toReversed(), [
      ['Event', a => a.number], ['When', a => when(a.time)], ['Outcome', a => badge(a.succeeded ? 'succeeded' : 'failed')],
      ['Took', a => a.duration, 'number'], ['Answer', answer, 'wrap'],
    ])),
    lost.error && card('Given up', empty(lost.error.message)),
    lost.items.length > 0 && card('Given up', table(lost.items, [
      ['Events', g => g.first === g.last ? g.first : `${g.first} to ${g.last}`], ['When', g => when(g.time)], ['Reason', g => g.reason], ['Type', g => g.type], ['Last answer', g => g.error, 'wrap'],
    ])),
    pager('webhook', values, lost),
  ];
}
