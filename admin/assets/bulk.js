// Retrying, cancelling and deleting many jobs.
//
// The ids are read first, so the jobs that are acted on are those that were counted and confirmed. They then go a thousand
// at a time, each only if it is still in a state that the action is for, and no later job has taken its id.

import {button} from './actions.js';
import {pick} from './address.js';
import {get, post} from './api.js';
import {confirm} from './dialog.js';
import {count, counted, h, progress} from './dom.js';
import {session} from './session.js';
import {sayBusy, sayDone} from './toast.js';

const idsPerRequest = 1000;
export const unfinished = ['scheduled', 'ready', 'running', 'waiting'];
const unsuccessful = ['failed', 'cancelled', 'expired'];

// states is those that an action is for. Unless a state is chosen or jobs are ticked, it is for usualStates.
export const retry = {
  verb: 'Retry', doing: 'Retrying', done: 'retried', route: 'jobs/retry-all',
  states: [...unsuccessful, 'scheduled', 'succeeded'], usualStates: ['failed'], tickedStates: [...unsuccessful, 'scheduled'],
  warning: 'Each runs again now.',
};
export const cancel = {
  verb: 'Cancel', doing: 'Cancelling', done: 'cancelled', route: 'jobs/cancel-all',
  states: unfinished,
  warning: 'They will not be tried again.',
};
export const remove = {
  verb: 'Delete', doing: 'Deleting', done: 'deleted', route: 'jobs/purge',
  states: ['scheduled', 'ready', 'waiting', 'succeeded', ...unsuccessful, 'corrupt'],
  warning: 'This cannot be undone.',
};

function statesFor(action, chosenState, ticked) {
  if (chosenState) return action.states.filter(state => [chosenState].flat().includes(state));
  return (ticked ? action.tickedStates : action.usualStates) ?? action.states;
}

function describe(n, filter, states) {
  const narrowing = ['kind', 'ids', 'tenant', 'schedule', 'batch', 'search', 'cause', 'label', 'since'].filter(name => filter[name]).map(name => `${name} ${filter[name]}`);
  const jobs = counted(n, states.length === 1 ? `${states[0]} job` : 'job');
  return `${jobs} in queue ${filter.queue}${narrowing.length > 0 ? `, with ${narrowing.join(' and ')}` : ''}`;
}

// A choice is {ids, states, max_incarnation}. The filter goes with it, since an earlier job in the archive can have had the same id.
function bodiesOf(filter, choices) {
  const {queue, label} = filter;
  const labels = label && {[label.slice(0, label.indexOf('='))]: label.slice(label.indexOf('=') + 1)};
  const narrowing = {...pick(filter, 'kind', 'tenant', 'schedule', 'batch', 'search', 'since'), labels, min_incarnation: Number(filter.min_incarnation ?? 0)};
  return choices.flatMap(({ids, ...choice}) => {
    const starts = Array.from({length: Math.ceil(ids.length / idsPerRequest)}, (_, i) => i * idsPerRequest);
    return starts.map(start => ({...narrowing, ...choice, queue, ids: ids.slice(start, start + idsPerRequest)}));
  });
}

// stillUndoing counts those of some jobs that are runs, and have yet to end.
async function stillUndoing(queue, ids) {
  const runs = await get('jobs/ids', {queue, only_workflows: true, state: unfinished}).catch(() => ({ids: []}));
  const chosen = new Set(ids);
  return runs.ids.filter(id => chosen.has(id)).length;
}

async function carryOut(action, filter, choices) {
  const {queue} = filter;
  const total = choices.reduce((sum, {ids}) => sum + ids.length, 0);
  const sent = [];
  let done = 0;
  let stopped = false;
  const stop = () => { stopped = true; };
  for (const body of bodiesOf(filter, choices)) {
    if (stopped) break;
    sayBusy(`${action.doing} jobs in queue ${queue}: ${count(sent.length)} of ${count(total)} `, progress(sent.length, total, action.doing),
      h('button', {type: 'button', onClick: stop}, 'Stop'));
    const answer = await post(action.route, body).catch(error => {
      throw Object.assign(error, {message: `after ${counted(done, 'job')}, ${error.message}`});
    });
    done += answer.count;
    sent.push(...body.ids);
  }
  const undoing = action === cancel ? await stillUndoing(queue, sent) : 0;
  const passed = sent.length - done;
  sayDone([
    `Queue ${queue}: ${counted(done, 'job')} ${undoing > 0 ? 'told to cancel' : action.done}.`,
    passed > 0 && `${count(passed)} had moved on, or could not be ${action.done}.`,
    undoing > 0 && `${counted(undoing, 'run')} still undoing.`,
    sent.length < total && `Stopped, with ${count(total - sent.length)} left as they were.`,
  ].filter(Boolean).join(' '));
}

// actOnAll is a button for all the jobs that a filter matches. counts is theirs, by state.
export function actOnAll(action, filter, counts, subject = `Queue ${filter.queue}`) {
  const states = statesFor(action, filter.state, false);
  const n = states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
  const label = states.length === 1 && !filter.state ? `${action.verb} all ${states[0]}` : `${action.verb} all`;
  return n > 0 && button(label, subject, action.route, async () => {
    const {ids, count: matching, max_incarnation} = await get('jobs/ids', {...filter, state: states});
    const part = matching > ids.length ? ` These are the oldest of ${count(matching)}.` : '';
    if (await confirm(`${action.verb} ${describe(ids.length, filter, states)}?${part} ${action.warning}`, `${action.verb} ${count(ids.length)}`)) {
      await carryOut(action, filter, [{ids, states, max_incarnation}]);
    }
  }, {danger: action === remove});
}

// actOnTicked is a button for those of a page's jobs that are ticked.
export function actOnTicked(action, filter, jobs) {
  const {queue, state} = filter;
  const states = statesFor(action, state, true);
  const chosen = jobs.filter(j => session.ticked.has(j.id) && states.includes(j.state));
  // A cancel is meant for a job however far that has got. Anything else is meant for the state that was shown.
  const choiceOf = ([state, some]) => ({ids: some.map(j => j.id), states: action === cancel ? states : [state], max_incarnation: Math.max(...some.map(j => j.incarnation))});
  return chosen.length > 0 && button(`${action.verb} ticked`, `Queue ${queue}`, action.route, async () => {
    if (await confirm(`${action.verb} ${counted(chosen.length, 'ticked job')} in queue ${queue}? ${action.warning}`, `${action.verb} ${count(chosen.length)}`)) {
      await carryOut(action, filter, Object.entries(Object.groupBy(chosen, j => j.state)).map(choiceOf));
      session.ticked.clear();
    }
  }, {danger: action === remove});
}

// tickBox ticks some jobs, or unticks them.
export function tickBox(label, jobs) {
  const onChange = event => {
    for (const {id} of jobs) {
      if (event.target.checked) session.ticked.add(id);
      else session.ticked.delete(id);
    }
    session.redraw();
  };
  return h('input', {type: 'checkbox', 'aria-label': label, checked: jobs.every(j => session.ticked.has(j.id)), onChange});
}
