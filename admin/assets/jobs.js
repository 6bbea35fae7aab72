import {action, get} from './api.js';
import {badge, card, count, empty, facts, filter, h, href, json, link, table, when} from './dom.js';

const states = ['scheduled', 'ready', 'running', 'waiting', 'succeeded', 'failed', 'cancelled', 'expired', 'corrupt'];

export async function jobs(values) {
  const {items: queues} = await get('queues/list', {limit: 1000});
  const queue = values.queue ?? (queues.find(q => q.name === 'default') ?? queues[0])?.name ?? 'default';
  const {items, more} = await get('jobs/list', {...values, queue});
  const counts = queues.find(q => q.name === queue)?.counts ?? {};
  const total = Object.values(counts).reduce((sum, n) => sum + n, 0);
  const here = changes => href('jobs', {...values, queue, after: undefined, ...changes});
  const tab = (state, n) => h('a.tab', {href: here({state}), 'aria-current': values.state === state && 'true'}, `${state ?? 'all'} `, h('span.dim', count(n)));
  return [
    h('div.bar', h('h1', 'Jobs'),
      h('select', {'aria-label': 'Queue', onchange: event => { location.hash = href('jobs', {queue: event.target.value}); }},
        [...new Set([...queues.map(q => q.name), queue])].map(name => h('option', {value: name, selected: name === queue && ''}, name))),
      filter('Kind', 'jobs', {...values, queue}, 'kind'), filter('Schedule', 'jobs', {...values, queue}, 'schedule'),
      filter('Tenant', 'jobs', {...values, queue}, 'tenant'), filter('Batch', 'jobs', {...values, queue}, 'batch'),
      h('input', {type: 'search', placeholder: 'Go to id', 'aria-label': 'Go to id', onchange: event => { location.hash = href('job', {queue, id: event.target.value}); }})),
    h('div.bar', tab(undefined, total), states.filter(state => state !== 'corrupt' || counts.corrupt).map(state => tab(state, counts[state]))),
    card('', items.length > 0 ? jobTable(items) : total > 0 ? empty('No job matches these filters.') : empty('This queue has no jobs.', 'tenure jobs enqueue KIND --args JSON')),
    (values.after || more) && h('div.bar',
      values.after && h('a.tab', {href: here()}, 'Newest'),
      more && h('a.tab', {href: here({after: items.at(-1).id})}, 'Older')),
  ];
}

const jobTable = items => table(items, [
  ['Id', j => j.state === 'corrupt' ? j.id : link(j.id, 'job', {queue: j.queue, id: j.id})],
  ['Kind', j => j.kind],
  ['State', j => badge(j.state)],
  ['Due', j => when(j.due_at)],
  ['Finished', j => when(j.finished_at)],
  ['Failures', j => j.failures + j.lost || h('span.dim', '0'), 'number'],
  ['Last error', j => h('span.dim', j.errors?.[0].text.split('\n')[0])],
  ['', j => j.state === 'corrupt' && remove(j), 'actions'],
]);

const stepTable = steps => table(steps, [
  ['Step', s => s.name],
  ['Kind', s => s.kind],
  ['State', s => badge(s.state)],
  ['Started', s => when(s.started_at)],
  ['Until', s => s.state === 'waiting' && when(s.until)],
  ['Result or error', s => h('span.dim', (s.state === 'succeeded' ? JSON.stringify(s.result) : s.error)?.slice(0, 200))],
]);

const remove = ({queue, id}) => action('Delete', 'jobs/delete', {queue, id}, {question: `Delete job ${id}? This cannot be undone.`, then: href('jobs', {queue})});

export async function job({queue, id}) {
  const j = await get('workflows/get', {queue, id}), ref = {queue: j.queue, id};
  const waiting = j.state === 'scheduled' || j.state === 'ready';
  return [
    h('div.bar', h('h1', j.id, badge(j.state)),
      !j.worker && j.state !== 'ready' && j.state !== 'waiting' && action(waiting ? 'Run now' : 'Retry', 'jobs/retry', ref, {question: j.state === 'succeeded' && 'This job has succeeded. Run it again?'}),
      (waiting || j.state === 'running' || j.state === 'waiting') && !j.ending && action('Cancel job', 'jobs/cancel', ref, {question: `Cancel job ${id}? It will not be tried again.`}),
      !j.worker && remove(j)),
    h('div.grid',
      card('Job', facts([
        ['Queue', link(j.queue, 'jobs', {queue: j.queue})], ['Kind', j.kind], ['Tenant', j.tenant],
        ['Batch', j.batch && link(j.batch, 'jobs', {queue: j.queue, batch: j.batch})], ['Undoing, to end as', j.ending],
        ['Schedule', j.schedule && link(j.schedule, 'schedules', {search: j.schedule})], ['Worker', j.worker],
        ['Expires', j.expires && when(j.expires)], ['Unique key', j.unique_key],
        ['Priority', j.priority], ['Concurrency key', j.concurrency_key], ['Timeout', j.timeout],
        ['Failed attempts', `${j.failures}${j.max_attempts ? ` of ${j.max_attempts}` : ''}`], ['Lost attempts', j.lost]])),
      card('Times', facts([['Enqueued', j.enqueued_at], ['First due', j.scheduled_at], ['Due', j.due_at !== j.scheduled_at && j.due_at], ['Started', j.started_at], ['Finished', j.finished_at]]
        .map(([name, time]) => [name, time && [when(time), h('span.dim', ` · ${new Date(time).toLocaleString()}`)]])))),
    j.steps.length > 0 && card('Steps', stepTable(j.steps)),
    json('Arguments', j.args), json('Progress', j.progress), json('Result', j.result),
    (j.errors ?? []).toReversed().map(e => card([`Attempt ${e.attempt} failed `, h('span.dim', when(e.at), ` on ${e.node}`)], h('pre.red', e.text))),
  ];
}
