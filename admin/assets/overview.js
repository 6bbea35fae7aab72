import {action, get} from './api.js';
import {chart} from './chart.js';
import {badge, card, count, empty, h, link, table} from './dom.js';

export async function overview() {
  const {queues, findings, finding_count: total, job_samples: jobs, lag_samples: lag} = await get('overview');
  const problems = findings.map(finding);
  if (total > findings.length) {
    problems.push(h('li', `and ${count(total - findings.length)} more, which `, h('code', 'tenure doctor'), ' lists'));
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

const finding = f => h('li', badge(f.level), subject(f), `: ${f.finding}`, h('div.dim', f.remedy));

// subject links to the page on which the finding can be seen to.
function subject({subject, about = {}}) {
  const {queue, state, job, schedule, topic, webhook} = about;
  if (webhook) return link(subject, 'webhook', {name: webhook});
  if (topic) return link(subject, 'webhooks');
  if (schedule) return link(subject, 'schedules', {queue, search: schedule});
  if (job) return link(subject, 'job', {queue, id: job});
  return queue ? link(subject, 'jobs', {queue, state}) : subject;
}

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
