import {actionsColumn, pauseOrResume} from './actions.js';
import {here} from './address.js';
import {get, post} from './api.js';
import {chart} from './chart.js';
import {badge, bar, card, count, dim, empty, h, heading, link, table} from './dom.js';
import {queueFields} from './fields.js';
import {formButton, settingsOf} from './forms.js';
import {chooser, filterBox, matches, pager, sliced, tabs} from './lists.js';

const spans = [['', 'The last half hour'], ['6h', 'The last 6 hours'], ['1d', 'The last day'], ['7d', 'The last week'], ['all', 'All that is archived']];

export async function overview(values) {
  const o = await get('overview');
  const samples = values.span ? await get('charts', {since: values.span === 'all' ? undefined : values.span}) : o;
  const wanted = q => matches(q.name, values.search) && (!values.state || statesOf(q).includes(values.state));
  const page = sliced(o.queues.filter(wanted), values.offset);
  const total = state => o.queues.reduce((sum, q) => sum + (q.counts[state] ?? 0), 0);
  const depth = {ready: total('ready'), running: total('running'), scheduled: total('scheduled')};
  const webhooksStale = o.webhooks.stale && o.lag_samples.length > 0 && badge('stale', `The webhooks were last read at ${o.webhooks.sampled_at}.`);
  return () => [
    h('div.unseen', heading('Overview')),
    bar(chooser('Charts', values.span ?? '', spans, span => here({span})), values.span && samples.job_samples.length === 0 && dim('Only an archive keeps more than half an hour.')),
    h('div.grid',
      chart('Queue depth', samples.job_samples, [['ready', 'amber'], ['running', 'blue'], ['scheduled', 'dim']], depth),
      chart('Jobs finished a second', samples.job_samples, [['succeeded', 'green'], ['failed', 'red']]),
      chart(['Events behind, all webhooks ', webhooksStale], samples.lag_samples, [['lag', 'blue']])),
    o.findings.length > 0 && card(['Needs attention ', webhooksStale], h('ul', o.findings.map(finding), moreFindings(o))),
    (o.queues.length > 10 || values.search || values.state) && bar(tabs('state', ['active', 'idle', 'paused', 'no worker', 'full']), filterBox('Queue')),
    card('Queues', queueTable(page.items, o.queues.length)),
    pager(page),
  ];
}

const finding = f => h('li', {key: JSON.stringify([f.subject, f.about, f.remedy])}, badge(f.level), subject(f), `: ${f.finding}`, h('div.dim', f.remedy));

function moreFindings({findings, finding_count: total}) {
  return total > findings.length && h('li', `and ${count(total - findings.length)} more, which `, h('code', 'tenure doctor'), ' lists');
}

// subject links to the page on which the finding can be seen to.
function subject({subject, about = {}}) {
  const {queue, state, job, schedule, tenant, batch, topic, webhook} = about;
  if (webhook) return link(subject, 'webhook', {name: webhook});
  if (topic) return link(subject, 'topic', {name: topic});
  if (schedule) return link(subject, 'schedule', {queue, name: schedule});
  if (job) return link(subject, 'job', {queue, id: job});
  if (tenant) return link(subject, 'tenants', {queue, search: tenant});
  if (batch) return link(subject, 'batch', {queue, name: batch});
  return queue ? link(subject, 'jobs', {queue, state}) : subject;
}

function statesOf(q) {
  const hasWork = ['scheduled', 'ready', 'running', 'waiting'].some(state => q.counts[state] > 0);
  let state = hasWork ? 'no worker' : 'idle';
  if (q.workers.length > 0) state = 'active';
  if (q.paused) state = 'paused';
  return [state, q.full && 'full', q.corrupt && 'corrupt'].filter(Boolean);
}

export function limitsOf({weight, concurrency, rate, max_backlog: backlog}) {
  return [weight && `weight ${weight}`, concurrency && `${count(concurrency)} at once`, rate && `${rate} a second`, backlog && `backlog ${count(backlog)}`].filter(Boolean).join(', ');
}

function queueLimits(q) {
  const ofTenants = limitsOf({weight: q.tenant_weight, concurrency: q.tenant_concurrency, rate: q.tenant_rate, max_backlog: q.tenant_max_backlog});
  return [limitsOf(q), ofTenants && `each tenant: ${ofTenants}`].filter(Boolean).join('; ') || dim('none of its own');
}

function queueTable(queues, total) {
  if (total === 0) {
    return empty('No queue has been used yet. A queue exists from its first job:', `tenure jobs enqueue publish --args '{"topic":"demo","type":"hello"}'`);
  }
  if (queues.length === 0) return empty('No queue matches these filters.');
  const column = (title, state) => [title, q => q.counts[state] ? link(count(q.counts[state]), 'jobs', {queue: q.name, state}) : dim('0'), 'number'];
  return table(queues, q => q.name, [
    ['Queue', q => link(q.name, 'jobs', {queue: q.name}), 'name'],
    ['State', q => statesOf(q).map(state => badge(state))],
    column('Scheduled', 'scheduled'),
    column('Ready', 'ready'),
    column('Running', 'running'),
    column('Succeeded', 'succeeded'),
    column('Failed', 'failed'),
    ['Workers', q => count(q.workers.length), 'number'],
    ['Limits', queueLimits, 'name'],
    actionsColumn(queueActions),
  ]);
}

function queueActions(q) {
  const name = q.name;
  const subject = `Queue ${name}`;
  const save = async settings => {
    await post('queues/update', {name, ...settings, was: settingsOf(q, queueFields)});
    return `${subject}: limits saved.`;
  };
  return [formButton('Limits', subject, 'queues/update', {fields: queueFields, record: q, save}), pauseOrResume(subject, 'queues/', {name}, q.paused)];
}
