// What can be done to one job or run. Each act is only for the job as its page has shown it.

import {action, seen} from './actions.js';
import {get, newId, post, refusal} from './api.js';
import {questionFields, signalFields} from './fields.js';
import {formButton} from './forms.js';
import {listAt} from './places.js';

export const isFinal = j => ['succeeded', 'failed', 'cancelled', 'expired'].includes(j.state);

const subjectOf = j => `${j.workflow ? 'Run' : 'Job'} ${j.id}`;
const nameOf = ({queue, id}) => ({queue, id});
const asShown = j => ({...nameOf(j), ...seen(j), if_state: j.state});

export function jobButtons(j) {
  const subject = subjectOf(j);
  const inAnyState = {...nameOf(j), ...seen(j)};
  const cancelling = j.workflow ? `Cancel run ${j.id}? Its undo steps will run.` : `Cancel job ${j.id}? It will not be tried again.`;
  return [
    j.workflow && !isFinal(j) && [signalButton(j), askButton(j)],
    j.state === 'scheduled' && action('Run now', subject, 'jobs/retry', asShown(j), {done: 'due now'}),
    isFinal(j) && !j.worker && !j.trimmed && retryButton(j),
    !isFinal(j) && !j.ending && action(j.workflow ? 'Cancel run' : 'Cancel job', subject, 'jobs/cancel', inAnyState, {done: j.workflow ? 'told to cancel' : 'cancelled', question: cancelling}),
    !isFinal(j) && (j.ending || j.blocked) && action('Force cancel', subject, 'workflows/cancel', {...inAnyState, force: true},
      {done: 'cancelled', question: `End run ${j.id} at once, without its remaining undo steps?`}),
    !j.worker && deleteButton(j),
  ];
}

function retryButton(j) {
  const again = j.state === 'succeeded';
  if (j.workflow) {
    return !again && action('Retry', subjectOf(j), 'workflows/retry', asShown(j), {done: 'retried', question: () => askAboutRetry(`Retry run ${j.id}?`, asShown(j))});
  }
  return action('Retry', subjectOf(j), 'jobs/retry', {...asShown(j), again}, {done: 'retried', question: again && `${subjectOf(j)} has succeeded. Run it again?`});
}

export function retryFromButton(j, step) {
  const body = {...asShown(j), from_step: step};
  return action('Retry from here', `${subjectOf(j)}, step ${step}`, 'workflows/retry', body,
    {done: 'retried', question: () => askAboutRetry(`Run step ${step} of run ${j.id} again?`, body)});
}

async function askAboutRetry(question, body) {
  const plan = await get('workflows/retry-plan', body);
  const sentence = (start, names) => names.length > 0 && `${start}: ${names.join(', ')}.`;
  const steps = resumes => plan.steps.filter(step => step.resumes === resumes).map(step => step.name);
  return [
    question,
    sentence('These undos run first', plan.undos),
    sentence('These steps run again', steps(false)),
    sentence('These go on from where they were', steps(true)),
    plan.incomplete && 'Its record does not have all its undos, so more may run.',
  ];
}

// A delete is forced only past the undos that its question has named.
function deleteButton(j) {
  const owed = j.state === 'succeeded' ? [] : j.undos ?? [];
  const question = [
    `Delete ${subjectOf(j).replace(/^./, first => first.toLowerCase())}? This cannot be undone.`,
    owed.length > 0 && `These undos will then never run: ${owed.join(', ')}. To run them, ${isFinal(j) ? 'retry' : 'cancel'} the run instead.`,
  ];
  return action('Delete', subjectOf(j), 'jobs/delete', {...asShown(j), force: owed.length > 0}, {done: 'deleted', question, goTo: listAt(j.workflow ? 'runs' : 'jobs')});
}

// A message goes to whichever run has the id, so the page looks first whether that is still the one that it has shown.
async function sendMessage(j, route, body) {
  const latest = await get('jobs/get', nameOf(j));
  if (latest.incarnation !== j.incarnation) throw refusal('another run has taken its id');
  return post(route, {...nameOf(j), ...body});
}

const awaitedBy = j => j.steps.find(s => s.state === 'waiting' && s.kind === 'signal')?.signals[0];

function signalButton(j) {
  const save = async entered => {
    await sendMessage(j, 'workflows/signal', entered);
    return `${subjectOf(j)}: signal ${entered.signal} sent.`;
  };
  return formButton('Send a signal', subjectOf(j), 'workflows/signal', () => ({label: 'Send', fields: signalFields, record: {signal: awaitedBy(j), request_id: newId()}, save}));
}

function askButton(j) {
  const save = async entered => {
    const {outcome, value, reason} = await sendMessage(j, 'workflows/ask', {...entered, timeout: '10s'});
    if (outcome === 'open') throw refusal('The run has not answered yet. Press Ask to go on waiting: it is not asked twice.');
    if (outcome !== 'answered') throw refusal(outcome === 'refused' ? `The run has refused: ${reason}` : 'The run has ended without an answer.');
    return `${subjectOf(j)} answers: ${JSON.stringify(value ?? null).slice(0, 500)}`;
  };
  return formButton('Ask a question', subjectOf(j), 'workflows/ask', () => ({label: 'Ask', fields: questionFields, record: {question: awaitedBy(j), request_id: newId()}, save}));
}
