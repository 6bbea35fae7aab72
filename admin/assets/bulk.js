// Retrying, cancelling and deleting many jobs.
//
// The ids are read first, so the jobs that are acted on are those that were counted and confirmed. They then go a thousand
// at a time, each only if it is still in a state that the action is for.

import {button} from './actions.js';
import {pick} from './address.js';
import {get, post} from './api.js';
import {confirm} from './dialog.js';
import {count, counted, h, progress} from './dom.js';
import {session} from './session.js';
import {sayBusy, sayDone} from './toast.js';

const idsPerRequest = 1000;
const unfinished = ['scheduled', 'ready', 'running', 'waiting'];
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
  if (chosenState) return action.states.filter(state => state === chosenState);
  return (ticked ? action.tickedStates : action.usualStates) ?? action.states;
}

function describe(n, filter, states) {
  const narrowing = ['kind', 'tenant', 'schedule', 'batch', 'search', 'cause', 'label', 'since'].filter(name => filter[name]).map(name => `${name} ${filter[name]}`);
  const jobs = counted(n, states.length === 1 ? `${states[0]} job` : 'job');
  return `${jobs} in queue ${filter.queue}${narrowing.length > 0 ? `, with ${narrowing.join(' and ')}` : ''}`;
}

// The filter goes with the ids, since an earlier job in the archive can have had the same id.
async function carryOut(action, filter, ids, states) {
  const {queue, label} = filter;
  const labels = label && {[label.slice(0, label.indexOf('='))]: label.slice(label.indexOf('=') + 1)};
  const narrowing = {...pick(filter, 'kind', 'tenant', 'schedule', 'batch', 'search', 'since'), labels};
  let done = 0;
  let sent = 0;
  let stopped = false;
  const stop = () => { stopped = true; };
  while (sent < ids.length && !stopped) {
    sayBusy(`${action.doing} jobs in queue ${queue}: ${count(sent)} of ${count(ids.length)} `, progress(sent, ids.length, action.doing),
      h('button', {type: 'button', onClick: stop}, 'Stop'));
    const some = ids.slice(sent, sent + idsPerRequest);
    const answer = await post(action.route, {...narrowing, queue, states, ids: some}).catch(error => {
      throw Object.assign(error, {message: `after ${counted(done, 'job')}, ${error.message}`});
    });
    done += answer.count;
    sent += some.length;
  }
  const passed = sent > done ? ` ${count(sent - done)} had moved on, or could not be ${action.done}.` : '';
  const left = sent < ids.length ? ` Stopped, with ${count(ids.length - sent)} left as they were.` : '';
  sayDone(`Queue ${queue}: ${counted(done, 'job')} ${action.done}.${passed}${left}`);
}

// actOnAll is a button for all the jobs that a filter matches. counts is theirs, by state.
export function actOnAll(action, filter, counts, subject = `Queue ${filter.queue}`) {
  const states = statesFor(action, filter.state, false);
  const n = states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
  const label = states.length === 1 && !filter.state ? `${action.verb} all ${states[0]}` : `${action.verb} all`;
  return n > 0 && button(label, subject, async () => {
    const {ids, count: matching} = await get('jobs/ids', {...filter, state: states});
    const part = matching > ids.length ? ` These are the oldest of ${count(matching)}.` : '';
    if (await confirm(`${action.verb} ${describe(ids.length, filter, states)}?${part} ${action.warning}`, `${action.verb} ${count(ids.length)}`)) {
      await carryOut(action, filter, ids, states);
    }
  }, {danger: action === remove});
}

// actOnTicked is a button for those of a page's jobs that are ticked.
export function actOnTicked(action, filter, jobs) {
  const {queue, state} = filter;
  const states = statesFor(action, state, true);
  const ids = jobs.filter(j => session.ticked.has(j.id) && states.includes(j.state)).map(j => j.id);
  return ids.length > 0 && button(`${action.verb} ticked`, `Queue ${queue}`, async () => {
    if (await confirm(`${action.verb} ${counted(ids.length, 'ticked job')} in queue ${queue}? ${action.warning}`, `${action.verb} ${count(ids.length)}`)) {
      await carryOut(action, filter, ids, states);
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
