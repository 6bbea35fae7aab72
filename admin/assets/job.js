// The page of one job, or of a workflow's run.

import {action, actionsColumn} from './actions.js';
import {href} from './address.js';
import {get, post} from './api.js';
import {badge, bar, block, card, counted, dim, facts, h, heading, json, labelTexts, link, moment, omission, span, table, when} from './dom.js';
import {signalFields} from './fields.js';
import {formButton} from './forms.js';
import {session} from './session.js';

const isFinal = j => ['succeeded', 'failed', 'cancelled', 'expired'].includes(j.state);
const subjectOf = j => `${j.workflow ? 'Run' : 'Job'} ${j.id}`;
const refOf = ({queue, id}) => ({queue, id});

export async function job({queue, id, incarnation}) {
  const j = await get('workflows/get', {queue, id, incarnation});
  const mayReadLogs = ['operator', 'admin'].includes(session.caller.role);
  const {lines} = mayReadLogs ? await get('jobs/logs', {queue, id, incarnation: j.incarnation}) : {lines: []};
  return () => [
    bar(heading(j.id, badge(j.state)), buttons(j)),
    j.why && card('Why is it waiting?', h('p.why', j.why, j.behind && [' ', link('Open that job.', 'job', {queue: j.queue, id: j.behind})])),
    h('div.grid', card(j.workflow ? 'Run' : 'Job', jobFacts(j)), card('Times', times(j))),
    j.steps.length > 0 && card('Timeline', timeline(j)),
    j.signals.length > 0 && card('Signals that it has not received', table(j.signals, (_, i) => i, [
      ['Signal', s => s.name, 'name'],
      ['Sent', s => when(s.sent_at)],
      ['Payload', s => s.omitted ? dim(s.omitted) : brief(s.data), 'wrap'],
    ])),
    omission(j),
    json('Arguments', j.args),
    json('Progress', j.progress),
    json('Result', j.result),
    lines.length > 0 && card('Log', block(lines.flatMap(logLine).join('\n'))),
    (j.errors ?? []).toReversed().map(e => card([`Attempt ${e.attempt} failed `, dim(when(e.at), ` on ${e.node}`)], block(e.text, 'red'))),
  ];
}

function logLine(line, i, lines) {
  const last = lines[i - 1];
  const dropped = line.number - 1 - (last?.token === line.token ? last.number : 0);
  return [
    (last?.attempt !== line.attempt || last.node !== line.node) && `--- attempt ${line.attempt}, on ${line.node}`,
    dropped > 0 && `--- ${counted(dropped, 'line')} dropped`,
    [new Date(line.at).toLocaleTimeString([], {hour12: false}), line.level, line.step && `[${line.step}]`, line.text].filter(Boolean).join(' '),
  ].filter(Boolean);
}

function buttons(j) {
  const subject = subjectOf(j);
  const ref = {...refOf(j), if_incarnation: j.incarnation};
  const asSeen = {...ref, if_state: j.state};
  const again = j.state === 'succeeded' && `${subject} has succeeded. Run it again?`;
  const cancelling = j.workflow ? `Cancel run ${j.id}? Its undo steps will run.` : `Cancel job ${j.id}? It will not be tried again.`;
  return [
    j.workflow && !isFinal(j) && signalButton(j),
    j.state === 'scheduled' && action('Run now', subject, 'jobs/retry', asSeen, {done: 'due now'}),
    isFinal(j) && !j.worker && !j.trimmed && !(j.workflow && j.state === 'succeeded') && action('Retry', subject, 'jobs/retry', {...asSeen, again: j.state === 'succeeded'}, {done: 'retried', question: again}),
    !isFinal(j) && !j.ending && action(j.workflow ? 'Cancel run' : 'Cancel job', subject, 'jobs/cancel', ref, {done: j.workflow ? 'told to cancel' : 'cancelled', question: cancelling}),
    !isFinal(j) && (j.ending || j.blocked) && action('Force cancel', subject, 'workflows/cancel', {...ref, force: true},
      {done: 'cancelled', question: `End run ${j.id} at once, without its remaining undo steps?`}),
    !j.worker && action('Delete', subject, 'jobs/delete', ref, {done: 'deleted', question: `Delete job ${j.id}? This cannot be undone.`, then: href('jobs', {queue: j.queue})}),
  ];
}

function signalButton(j) {
  const awaited = j.steps.find(s => s.state === 'waiting' && s.kind === 'signal')?.signals[0];
  const save = async entered => {
    await post('workflows/signal', {...refOf(j), ...entered});
    return `${subjectOf(j)}: signal ${entered.signal} sent.`;
  };
  return formButton('Send a signal', subjectOf(j), {label: 'Send', fields: signalFields, record: {signal: awaited}, save});
}

function jobFacts(j) {
  const queue = j.queue;
  return facts([
    ['Queue', link(queue, 'jobs', {queue})],
    ['Kind', link(j.kind, 'jobs', {queue, kind: j.kind})],
    ['Tenant', j.tenant && link(j.tenant, 'tenants', {queue, search: j.tenant})],
    ['Batch', j.batch && link(j.batch, 'batch', {queue, name: j.batch})],
    ['Schedule', j.schedule && link(j.schedule, 'schedule', {queue, name: j.schedule})],
    ['Labels', j.labels && labelTexts(j.labels).map(label => h('div', link(label, 'jobs', {queue, label})))],
    ['Undoing, to end as', j.ending],
    ['Worker', j.worker],
    ['Expires', j.expires && when(j.expires)],
    ['Unique key', j.unique_key],
    ['Priority', j.priority],
    ['Concurrency key', j.concurrency_key],
    ['Timeout', j.timeout],
    ['Failed attempts', j.max_attempts ? `${j.failures} of ${j.max_attempts}` : j.failures],
    ['Lost attempts', j.lost],
  ]);
}

const times = j => facts([
  ['Enqueued', moment(j.enqueued_at)],
  ['First due', moment(j.scheduled_at)],
  ['Due', j.due_at !== j.scheduled_at && moment(j.due_at)],
  ['Started', moment(j.started_at)],
  ['Finished', moment(j.finished_at)],
  ['Last act', j.last_act && [`${j.last_act.operation} by ${j.last_act.actor}, `, when(j.last_act.time)]],
]);

const brief = value => value !== undefined && dim(JSON.stringify(value).slice(0, 200));

// timeline has a row for each step, with a bar for when it ran or waited.
function timeline(j) {
  const now = j.finished_at ? +new Date(j.finished_at) : Date.now();
  const began = s => +new Date(s.started_at);
  const ended = s => Math.max(s.finished_at ? +new Date(s.finished_at) : now, began(s));
  const start = Math.min(...j.steps.map(began));
  const length = Math.max(...j.steps.map(ended)) - start || 1;
  const percent = time => `${(100 * time / length).toFixed(1)}%`;
  const took = s => ended(s) - began(s) < 1000 ? `${ended(s) - began(s)}ms` : span((ended(s) - began(s)) / 1000);
  const mark = s => h('div.track', h(`div.mark.${s.state}`, {style: {marginLeft: percent(began(s) - start), width: percent(ended(s) - began(s))}}));
  const canRetry = isFinal(j) && !j.trimmed;
  return table(j.steps, s => [s.kind, s.name], [
    ['Step', s => [s.name, h('div.dim', s.kind)], 'name'],
    ['State', s => [badge(s.state), s.unused && badge('unused', 'The code no longer asks for this step.')]],
    ['Began', s => when(s.started_at)],
    ['Took', s => [took(s), mark(s)], 'timeline'],
    ['Detail', stepDetail, 'wrap'],
    canRetry && actionsColumn(s => s.kind !== 'undo' && action('Retry from here', `${subjectOf(j)}, step ${s.name}`, 'workflows/retry', {...refOf(j), from_step: s.name},
      {done: 'retried', question: `Run step ${s.name} of run ${j.id} again, and all that began after it?`})),
  ]);
}

function stepDetail(s) {
  const child = s.kind === 'batch' ? link(s.child, 'batch', {queue: s.child_queue, name: s.child}) : link(s.child, 'job', {queue: s.child_queue, id: s.child});
  return [
    s.child && h('div', child),
    s.signals && h('div', `signal ${s.signals.join(' or ')}`),
    s.state === 'waiting' && s.until && h('div', 'ends ', when(s.until)),
    s.attempts > 1 && h('div', `${s.attempts} attempts`),
    s.omitted && dim(s.omitted),
    s.state === 'succeeded' ? brief(s.result) : s.error && h('span.red', s.error.slice(0, 200)),
  ];
}
