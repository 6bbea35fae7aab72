// The lists of jobs, and of workflows' runs.

import {actionsColumn} from './actions.js';
import {here, pick} from './address.js';
import {get, newId, post} from './api.js';
import {actOnAll, actOnTicked, cancel, remove, retry, tickBox, unfinished} from './bulk.js';
import {badge, bar, card, count, dim, empty, h, heading, link, table, when} from './dom.js';
import {jobFields} from './fields.js';
import {formButton} from './forms.js';
import {chips, filterBox, hasHalfALabel, labelAdvice, listed, pager, queueChoice, tabs, timeChooser} from './lists.js';
import {may, session} from './session.js';

const states = ['scheduled', 'ready', 'running', 'waiting', 'succeeded', 'failed', 'cancelled', 'expired', 'corrupt'];
const linkedFilters = ['tenant', 'schedule', 'batch', 'min_incarnation', 'cause'];
const shownGroups = 20;

export const jobs = values => list('Jobs', values, undefined);

export const runs = values => list('Workflow runs', values, 'true');

// The rows that were last drawn. They stay while any is ticked, so that a busy queue does not take them from under someone's hands.
let drawnPage;

async function list(title, values, workflows) {
  const {queue, menu} = await queueChoice(values);
  const anyState = {...pick(values, 'search', 'since', 'kind', 'label', ...linkedFilters), ids: values.id, queue, only_workflows: workflows};
  const filter = {...anyState, state: values.state === 'unfinished' ? unfinished : values.state};
  const [latest, counts, groups] = hasHalfALabel(values) ? [{items: []}] : await Promise.all([
    listed('jobs/list', {...filter, ...pick(values, 'after', 'after_incarnation'), why: true}),
    may('jobs/counts') ? get('jobs/counts', anyState) : undefined,
    values.state === 'failed' && !values.cause && may('jobs/dead-letters') && get('jobs/dead-letters', {...anyState, limit: shownGroups}),
  ]);
  const mayAct = [retry, cancel, remove].some(action => may(action.route));
  return () => {
    if (session.ticked.size === 0) drawnPage = latest;
    const page = drawnPage;
    return [
      bar(heading(title), menu(), enqueueButton(queue, workflows)),
      bar(filterBox('Part of a kind, tenant, schedule or batch'), filterBox('Exact kind', 'kind'), filterBox('Exact id', 'id'),
        filterBox('Label, as order=1234', 'label'), timeChooser(values)),
      chips(...linkedFilters, ...values.state === 'unfinished' ? ['state'] : []),
      tabs('state', states.filter(state => state !== 'corrupt' || counts?.corrupt), counts),
      groups && groups.items.length > 0 && card(groups.more ? `The ${shownGroups} commonest causes` : 'By kind and cause', deadLetters(groups.items, filter)),
      mayAct && page.items.length > 0 && bulkBar(filter, counts, page.items),
      card('', page.items.length > 0 ? jobTable(page.items, mayAct) : nothing(filter)),
      pager(page, {first: 'Newest', next: 'Older', lastOf: j => j.id}),
    ];
  };
}

function nothing(filter) {
  if (hasHalfALabel(filter)) return empty(labelAdvice);
  const name = ['kind', 'tenant', 'schedule', 'batch'].find(exact => filter[exact]);
  if (name) {
    const loosened = h('a', {href: here({[name]: undefined, search: filter[name]})}, `Search for ${filter[name]} as part of a name.`);
    return empty(['No job matches these filters. ', loosened]);
  }
  if (filter.state || filter.ids || filter.search || filter.cause || filter.label || filter.since) return empty('No job matches these filters.');
  return filter.only_workflows ? empty('This queue has no runs.', 'tenure workflows start NAME --args JSON') : empty('This queue has no jobs.', 'tenure jobs enqueue KIND --args JSON');
}

function bulkBar(filter, counts, items) {
  const ticked = items.filter(j => session.ticked.has(j.id)).length;
  const buttonFor = action => ticked > 0 ? actOnTicked(action, filter, items) : actOnAll(action, filter, counts);
  return bar(
    h('label.tick', tickBox('Tick this page', items), ticked > 0 ? `${count(ticked)} ticked, so the list holds still` : 'Tick this page'),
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

const stateOf = j => [
  badge(j.state),
  j.blocked && badge('blocked'),
  j.why && h('div.dim', j.why),
  j.progress !== undefined && !j.finished_at && h('div.dim', JSON.stringify(j.progress).slice(0, 40)),
];

export function jobTable(items, ticks) {
  // The archive can have several jobs with one id, so the link to one that has finished says which.
  return table(items, j => [j.id, j.incarnation], [
    ticks && ['Tick', j => tickBox(`Tick job ${j.id}`, [j]), 'ticks'],
    ['Id', j => j.state === 'corrupt' ? j.id : link(j.id, 'job', {queue: j.queue, id: j.id, incarnation: j.finished_at && j.incarnation}), 'name'],
    ['Kind', j => [j.kind, j.tenant && h('div.dim', j.tenant)], 'name'],
    ['State', stateOf, 'name'],
    ['Due', j => when(j.due_at)],
    ['Finished', j => when(j.finished_at)],
    ['Failures', j => j.failures + j.lost || dim('0'), 'number'],
    ['Last error', j => dim(j.errors?.[0].headline.slice(0, 120)), 'wrap'],
  ]);
}

// Each opening of the form has an id, so that a second try after a lost answer makes no second job. A job that merges with others needs none.
function enqueueForm(queue, workflows) {
  const ownId = newId();
  const save = async job => {
    const merges = job.unique_key || job.unique_args || job.debounce;
    const receipt = await post('jobs/enqueue', {id: merges ? undefined : ownId, ...job});
    const named = link(receipt.id, 'job', {queue: receipt.queue ?? job.queue, id: receipt.id});
    if (receipt.outcome !== 'duplicate') return ['Job ', named, ': enqueued.'];
    return receipt.id === ownId ? ['Job ', named, ': enqueued by the first try.'] : ['Nothing was enqueued, since job ', named, ' is there already.'];
  };
  return {label: 'Enqueue', fields: jobFields, record: {queue, workflow: Boolean(workflows)}, save};
}

function enqueueButton(queue, workflows) {
  return formButton(workflows ? 'Start a run' : 'Enqueue a job', `Queue ${queue}`, 'jobs/enqueue', () => enqueueForm(queue, workflows));
}
