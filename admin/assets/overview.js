import {action, get} from './api.js';
import {chart} from './chart.js';
import {badge, card, count, empty, h, link, table} from './dom.js';
import {trouble} from './webhooks.js';

export async function overview() {
  const {queues, webhooks, job_samples: jobs, lag_samples: lag} = await get('overview');
  const problems = [...queues.flatMap(queueProblems), ...webhooks.troubled.map(webhookProblem)];
  if (webhooks.trouble > webhooks.troubled.length) {
    problems.push(h('li', link(`and ${count(webhooks.trouble - webhooks.troubled.length)} more webhooks`, 'webhooks')));
  }
  return [
    h('div.grid',
      chart('Queue depth', jobs, [['ready', 'amber'], ['running', 'blue'], ['scheduled', 'dim']]),
      chart('Jobs finished a second', jobs, [['succeeded', 'green'], ['failed', 'red']]),
      chart('Events behind, all webhooks', lag, [['lag', 'blue']])),
    problems.length > 0 && card('Needs attention', h('ul', problems)),
    card('Queues', queues.length > 0 ? queueTable(queues) : empty('No queue has been used yet. A queue exists from its first job:',
      `tenure jobs enqueue publish --args '{"topic":"demo","type":"hello"}'`)),
  ];
}

function queueProblems(q) {
  const problem = (state, text, values) => h('li', badge(state), 'Queue ', link(q.name, 'jobs', {queue: q.name, ...values}), text);
  return [
    q.corrupt && problem('corrupt', `: ${q.corrupt}`),
    q.full && problem('full', ' is at its cap, and refuses new jobs.'),
    ...Object.entries(q.unserved).map(([kind, n]) => problem('no worker', ` has ${count(n)} ready of kind ${kind}, which no process handles.`, {state: 'ready', kind})),
    q.counts.failed > 0 && problem('failed', ` has ${count(q.counts.failed)} that failed for good.`, {state: 'failed'}),
    q.counts.corrupt > 0 && problem('corrupt', ` has ${count(q.counts.corrupt)} that cannot be read.`, {state: 'corrupt'}),
  ].filter(Boolean);
}

const webhookProblem = w => h('li', badge(w.status.state), 'Webhook ', link(w.name, 'webhook', {name: w.name}), ` is ${count(w.status.lag)} behind: ${trouble(w)}`);

function queueTable(queues) {
  const column = (heading, state) => [heading, q => q.counts[state] ? link(count(q.counts[state]), 'jobs', {queue: q.name, state}) : h('span.dim', '0'), 'number'];
  const limits = q => [q.concurrency && `${count(q.concurrency)} at once`, q.rate && `${q.rate} a second`].filter(Boolean).join(', ');
  return table(queues, [
    ['Queue', q => link(q.name, 'jobs', {queue: q.name})],
    ['State', q => [badge(q.paused ? 'paused' : q.workers.length > 0 ? 'active' : 'no worker'), q.full && badge('full')]],
    column('Scheduled', 'scheduled'), column('Ready', 'ready'), column('Running', 'running'), column('Succeeded', 'succeeded'), column('Failed', 'failed'),
    ['Workers', q => count(q.workers.length), 'number'],
    ['Limits', q => limits(q) || h('span.dim', 'none')],
    ['', q => q.paused ? action('Resume', 'queues/resume', {name: q.name}) : action('Pause', 'queues/pause', {name: q.name}), 'actions'],
  ]);
}
