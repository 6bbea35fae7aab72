// The lists of jobs, and of workflows' runs.

import {actionsColumn} from './actions.js';
import {here, pick} from './address.js';
import {get, post} from './api.js';
import {actOnAll, actOnTicked, cancel, remove, retry, tickBox} from './bulk.js';
import {badge, bar, card, count, dim, empty, h, heading, link, table, when} from './dom.js';
import {jobFields} from './fields.js';
import {formButton} from './forms.js';
import {chips, chooser, filterBox, listed, pager, queueChoice, tabs} from './lists.js';
import {session} from './session.js';

const states = ['scheduled', 'ready', 'running', 'waiting', 'succeeded', 'failed', 'cancelled', 'expired', 'corrupt'];
const exactFilters = ['kind', 'tenant', 'schedule', 'batch', 'cause'];
const times = [['', 'Any time'], ['1h', 'The last hour'], ['1d', 'The last day'], ['7d', 'The last week'], ['30d', 'The last 30 days']];
const shownGroups = 20;

export const jobs = values => list('Jobs', values, undefined);

export const runs = values => list('Workflow runs', values, 'true');

async function list(title, values, workflows) {
  const {queue, menu} = await queueChoice(values);
  const anyState = {...pick(values, 'search', 'since', ...exactFilters), label: values.label?.includes('=') ? values.label : undefined, queue, only_workflows: workflows};
  const filter = {...anyState, state: values.state};
  const [page, counts, groups] = await Promise.all([
    listed('jobs/list', {...filter, ...pick(values, 'after', 'after_incarnation')}),
    get('jobs/counts', anyState),
    values.state === 'failed' && !values.cause && get('jobs/dead-letters', {...anyState, limit: shownGroups}),
  ]);
  return () => [
    bar(heading(title), menu(), filterBox('Kind, tenant, schedule or batch'), filterBox('Label, as order=1234', 'label'),
      chooser('Time', values.since ?? '', times, since => here({since})), enqueueButton(queue, workflows)),
    chips(...exactFilters),
    tabs('state', states.filter(state => state !== 'corrupt' || counts.corrupt), counts),
    groups && groups.items.length > 0 && card(groups.more ? `The ${shownGroups} commonest causes` : 'By kind and cause', deadLetters(groups.items, filter)),
    session.writes && page.items.length > 0 && bulkBar(filter, counts, page.items),
    card('', page.items.length > 0 ? jobTable(page.items, session.writes) : nothing(filter)),
    pager(page, {first: 'Newest', next: 'Older', lastOf: j => j.id}),
  ];
}

function nothing(filter) {
  const name = ['kind', 'tenant', 'schedule', 'batch'].find(exact => filter[exact]);
  if (name) {
    const loosened = h('a', {href: here({[name]: undefined, search: filter[name]})}, `Search for ${filter[name]} as part of a name.`);
    return empty(['No job matches these filters. ', loosened]);
  }
  if (filter.state || filter.search || filter.cause || filter.label || filter.since) return empty('No job matches these filters.');
  return filter.only_workflows ? empty('This queue has no runs.', 'tenure workflows start NAME --args JSON') : empty('This queue has no jobs.', 'tenure jobs enqueue KIND --args JSON');
}

function bulkBar(filter, counts, items) {
  const ticked = items.filter(j => session.ticked.has(j.id)).length;
  const buttonFor = action => ticked > 0 ? actOnTicked(action, filter, items) : actOnAll(action, filter, counts);
  return bar(
    h('label.tick', tickBox('Tick this page', items), ticked > 0 ? `${count(ticked)} ticked` : 'Tick this page'),
    [retry, cancel, remove].map(buttonFor));
}

function deadLetters(groups, filter) {
  const buttons = ({kind, cause, count: failed}) => [retry, remove].map(action => actOnAll(action, {...filter, kind, cause}, {failed}, `Jobs of kind ${kind} with ${cause}`));
  return table(groups, g => [g.kind, g.cause], [
    ['Jobs', g => h('a', {href: here({kind: g.kind, cause: g.cause})}, count(g.count)), 'number'],
    ['Kind', g => g.kind, 'name'],
    ['Cause', g => g.cause, 'wrap'],
    ['First', g => when(g.first)],
    ['Last', g => when(g.last)],
    actionsColumn(buttons),
  ]);
}

export function jobTable(items, ticks) {
  // The archive can have several jobs with one id, so the link to one that has finished says which.
  return table(items, j => [j.id, j.incarnation], [
    ticks && ['Tick', j => tickBox(`Tick job ${j.id}`, [j]), 'ticks'],
    ['Id', j => j.state === 'corrupt' ? j.id : link(j.id, 'job', {queue: j.queue, id: j.id, incarnation: j.finished_at && j.incarnation}), 'name'],
    ['Kind', j => [j.kind, j.tenant && h('div.dim', j.tenant)], 'name'],
    ['State', j => [badge(j.state), j.progress !== undefined && !j.finished_at && h('div.dim', JSON.stringify(j.progress).slice(0, 40))]],
    ['Due', j => when(j.due_at)],
    ['Finished', j => when(j.finished_at)],
    ['Failures', j => j.failures + j.lost || dim('0'), 'number'],
    ['Last error', j => dim(j.errors?.[0].text.split('\n')[0].slice(0, 120)), 'wrap'],
  ]);
}

function enqueueButton(queue, workflows) {
  const save = async job => {
    const {id, outcome} = await post('jobs/enqueue', job);
    const named = link(id, 'job', {queue: job.queue, id});
    return outcome === 'stored' ? ['Job ', named, ': enqueued.'] : ['Nothing was enqueued, since job ', named, ' is there already.'];
  };
  const form = {label: 'Enqueue', fields: jobFields, record: {queue, workflow: Boolean(workflows)}, save};
  return formButton(workflows ? 'Start a run' : 'Enqueue a job', `Queue ${queue}`, form);
}
