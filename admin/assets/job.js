// The page of one job, or of a workflow's run.

import {actionsColumn} from './actions.js';
import {get} from './api.js';
import {badge, bar, block, card, counted, dim, facts, h, heading, json, labelTexts, link, moment, omission, span, table, when} from './dom.js';
import {isFinal, jobButtons, retryFromButton} from './jobactions.js';
import {may} from './session.js';

export async function job({queue, id, incarnation}) {
  const j = await get('workflows/get', {queue, id, incarnation});
  const [{lines}, chunks] = await Promise.all([
    may('jobs/logs') ? get('jobs/logs', {queue, id, incarnation: j.incarnation}) : {lines: []},
    may('jobs/tail') ? readStream(j) : [],
  ]);
  return () => [
    bar(heading(j.id, badge(j.state), j.blocked && badge('blocked')), jobButtons(j)),
    j.blocked && card('It is blocked', h('p.why', j.blocked)),
    j.why && !j.blocked && card('Why is it waiting?', h('p.why', j.why, j.behind && [' ', link('Open that job.', 'job', {queue: j.queue, id: j.behind})])),
    h('div.grid', card(j.workflow ? 'Run' : 'Job', jobFacts(j)), card('Times', times(j))),
    j.steps.length > 0 && card('Timeline', timeline(j)),
    j.signals.length > 0 && card('Signals and questions that it has not received', table(j.signals, (_, i) => i, [
      ['Name', s => [s.name, h('div.dim', s.request_id)], 'name'],
      ['Sent', s => when(s.sent_at)],
      ['Payload', s => s.omitted ? dim(s.omitted) : brief(s.data), 'wrap'],
    ])),
    omission(j),
    json('Arguments', j.args),
    json(j.workflow ? 'State' : 'Progress', j.progress),
    json('Result', j.result),
    chunks.length > 0 && card(chunks.length < mostChunks ? 'Stream' : `Stream: the last ${mostChunks} chunks`, block(chunks.map(chunkLine).join('\n'))),
    lines.length > 0 && card('Log', block(lines.flatMap((line, i) => logLine(line, lines[i - 1], j.workflow)).join('\n'))),
    (j.errors ?? []).toReversed().map(e => card([`Attempt ${e.attempt} failed `, dim(when(e.at), ` on ${e.node}`)], block(e.text, 'red'))),
  ];
}

const mostChunks = 500;

// What has been read of the stream of the job that was last shown.
let stream = {};

// readStream asks only for what is new. A stream is read by the job's id, so an earlier job with that id shows none.
async function readStream({queue, id, incarnation}) {
  const key = JSON.stringify([queue, id, incarnation]);
  const known = stream.key === key ? stream : {after: 0, writer: 0, chunks: []};
  const tail = await get('jobs/tail', {queue, id, after: known.after, after_writer: known.writer, timeout: '0s'}).catch(() => ({chunks: []}));
  if (tail.chunks.length === 0 || (await get('jobs/get', {queue, id})).incarnation !== incarnation) return known.chunks;
  let chunks = [...known.chunks];
  for (const chunk of tail.chunks) {
    if (chunk.drop_from) chunks = chunks.filter(earlier => (chunk.step && earlier.step !== chunk.step) || earlier.number < chunk.drop_from);
    if (chunk.value !== undefined) chunks.push(chunk);
  }
  stream = {key, after: tail.after, writer: tail.after_writer, chunks: chunks.slice(-mostChunks)};
  return stream.chunks;
}

const chunkLine = ({step, value}) => `${step ? `[${step}] ` : ''}${JSON.stringify(value)}`;

// A run has a new token after each wait, and a job only with a new attempt. A retry counts those from 1 again.
function logLine(line, last, isOfRun) {
  const dropped = line.number - 1 - (last?.token === line.token ? last.number : 0);
  return [
    (last?.attempt !== line.attempt || last.node !== line.node || (!isOfRun && last.token !== line.token)) && `--- attempt ${line.attempt}, on ${line.node}`,
    dropped > 0 && `--- ${counted(dropped, 'line')} dropped`,
    [new Date(line.at).toLocaleTimeString([], {hour12: false}), line.level, line.step && `[${line.step}]`, line.text].filter(Boolean).join(' '),
  ].filter(Boolean);
}

function jobFacts(j) {
  const queue = j.queue;
  return facts([
    ['Queue', link(queue, 'jobs', {queue})],
    ['Kind', link(j.kind, 'jobs', {queue, kind: j.kind})],
    ['Tenant', j.tenant && link(j.tenant, 'tenants', {queue, search: j.tenant})],
    ['Started by run', j.parent && link(j.parent.name, 'job', {queue: j.parent.queue, id: j.parent.name})],
    ['Follows batch', j.follows && link(j.follows.name, 'batch', j.follows)],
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
    canRetry && actionsColumn(s => s.kind !== 'undo' && retryFromButton(j, s.name)),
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
    s.state === 'succeeded' ? brief(s.result) : s.error && stepError(s.error),
  ];
}

function stepError(text) {
  const start = text.split('\n')[0].slice(0, 200);
  return start === text ? h('span.red', text) : h('details', h('summary.red', `${start}…`), block(text, 'red'));
}
