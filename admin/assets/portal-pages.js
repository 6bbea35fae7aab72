// The portal's pages. Each takes the answer of the route "home" and the address's values, and returns a function that draws it.

import {action, actionsColumn, button, pauseOrResume, seen} from './actions.js';
import {here, href} from './address.js';
import {post} from './api.js';
import {showSecret} from './dialog.js';
import {badge, bar, block, card, content, count, counted, dim, empty, facts, h, heading, json, jsonText, link, moment, table, when} from './dom.js';
import {fillForAnswer, formButton} from './forms.js';
import {sayBusy, sayDone, sayFailed} from './toast.js';

const nameField = {name: 'name', label: 'Name', type: 'word', required: true, hint: 'So that you can tell it from your others.'};
const urlField = {name: 'url', label: 'URL', type: 'word', required: true, hint: 'Where we post the events, such as https://example.com/hooks.'};

// typeFields also offers the types that an endpoint has and the catalogue lacks, so that an edit does not drop them.
function typeFields(home, chosen = []) {
  const listed = home.event_types.map(({type, description}) => ({value: type, hint: description}));
  const options = [...listed, ...chosen.filter(type => !listed.some(({value}) => value === type)).map(value => ({value}))];
  return options.length > 0 ? [{name: 'types', label: 'Event types', type: 'checks', options, hint: 'Tick none to get all of them, and any that we add.'}] : [];
}

const typesOf = e => e.types.join(', ') || 'all';

export function endpoints(home) {
  const save = async entered => {
    const {name} = await post('create', entered);
    location.hash = href('endpoint', {name});
    return `Endpoint ${entered.name}: added.`;
  };
  const form = {title: 'Add an endpoint', label: 'Add', fields: [nameField, urlField, ...typeFields(home)], save};
  return () => [
    bar(heading('Endpoints'), dim(`${count(home.made)} of at most ${count(home.max_endpoints)}`), formButton('Add an endpoint', 'Endpoints', 'create', form)),
    card('', home.endpoints.length === 0 ? empty('You have none yet. Add one, and we post your events to it.') : table(home.endpoints, e => e.name, [
      ['Endpoint', e => [link(e.label, 'endpoint', {name: e.name}), h('div.dim', e.host)], 'name'],
      ['State', e => badge(e.state)],
      ['Event types', typesOf, 'name'],
      ['Last success', e => when(e.last_success)],
    ])),
  ];
}

const meanings = {
  failing: 'The last delivery failed.',
  paused: 'Events wait until you resume it.',
  disabled: 'It has failed for too long, or has answered 410. Mend it, and then resume it.',
};

export async function endpoint(home, {name, outcome, offset}) {
  const passed = Number(offset) || 0;
  const [e, page] = await Promise.all([post('endpoint', {name}), post('deliveries', {name, outcome, offset: passed})]);
  const tab = (text, value) => h('a.tab', {key: text, href: here({outcome: value}), 'aria-current': outcome === value ? 'true' : undefined}, text);
  return () => [
    bar(heading(e.label, badge(e.state)), buttons(home, e)),
    card('', facts([
      ['State', meanings[e.state]],
      ['URL', e.url],
      ['Event types', typesOf(e)],
      ['Last success', moment(e.last_success)],
      ['Next try', moment(e.next_attempt)],
      ['Events waiting', e.waiting > 0 && count(e.waiting)],
      ['Events that failed for good', e.failed > 0 && count(e.failed)],
      ['Old secret is valid until', moment(e.overlap_ends)],
    ])),
    bar(h('h2.inline', 'Deliveries'), tab('all'), tab('succeeded', 'succeeded'), tab('failed', 'failed')),
    card('', page.items.length === 0 ? empty('There are none.') : deliveryTable(e, page.items)),
    bar(passed > 0 && h('a.tab', {key: 'first', href: here()}, 'Newest'), page.more && h('a.tab', {key: 'next', href: here({offset: passed + page.items.length})}, 'Older')),
  ];
}

const deliveryTable = (e, deliveries) => table(deliveries, d => [d.id, d.time], [
  ['Event', d => [link(d.id, 'event', {id: d.id}), h('div.dim', d.type)], 'name'],
  ['When', d => when(d.time)],
  ['Outcome', d => badge(d.succeeded ? 'succeeded' : 'failed')],
  ['Answer', d => d.answer, 'wrap'],
  actionsColumn(d => action('Send again', `Event ${d.id}`, 'resend', {id: d.id, webhook: e.name, ...seen(e)},
    {done: 'will be sent again', question: d.succeeded && `Event ${d.id} has been delivered. Send it again?`})),
]);

function buttons(home, e) {
  const subject = `Endpoint ${e.label}`;
  const ref = {name: e.name, ...seen(e)};
  const save = async entered => {
    await post('update', {...entered, name: e.name, incarnation: e.incarnation, generation: e.generation});
    return `${subject}: saved.`;
  };
  return [
    button('Send a test', subject, 'test', () => sendTest(subject, ref)),
    e.failed > 0 && action('Resend all that failed', subject, 'resend-failed', ref, {done: answer => `${counted(answer.count, 'event')} will be sent again`}),
    formButton('Edit', subject, 'update', {fields: [urlField, ...typeFields(home, e.types)], record: e, save}),
    button('Show secret', subject, 'secret', async () => present(e, await post('secret', ref))),
    button('Rotate secret', subject, 'rotate', () => rotate(e, ref)),
    pauseOrResume(subject, '', ref, e.state === 'paused' || e.state === 'disabled'),
    action('Delete', subject, 'delete', ref, {done: 'deleted', question: `Delete endpoint ${e.label}? Events that wait for it are not sent.`, goTo: href('endpoints')}),
  ];
}

async function sendTest(subject, ref) {
  sayBusy(`${subject}: sending a test…`);
  const {succeeded, answer} = await post('test', ref);
  if (succeeded) sayDone(`${subject}: the test succeeded: ${answer}`);
  else sayFailed(`${subject}: the test failed: ${answer}`);
}

const present = (e, {secret}) => showSecret(`The secret of ${e.label}`, 'Check the signature of each call with it, as the specification Standard Webhooks describes.', secret);

async function rotate(e, ref) {
  const form = {
    title: `Rotate the secret of ${e.label}`,
    label: 'Rotate',
    note: 'For a day, each call is signed with the old secret too, so that you have time to change over.',
    fields: [{name: 'at_once', label: 'Stop using the old secret at once', type: 'check'}],
  };
  const answer = await fillForAnswer(form, entered => post('rotate', {...ref, ...entered}), () => `Endpoint ${e.label}: rotated.`);
  if (answer.secret) await present(e, answer);
}

export async function event(_, {id}) {
  const e = await post('event', {id});
  return () => [
    bar(heading(e.id)),
    card('', facts([['Type', e.type], ['When', moment(e.time)]])),
    json('Payload', e.data),
    e.data_base64 && content('Payload, in base64', e.data_base64),
  ];
}

export function catalogue(home) {
  const entry = t => h('div', {key: t.type}, card(t.type, t.description && h('p.why', t.description), t.example !== undefined && block(jsonText(t.example))));
  return () => [bar(heading('Event types')), home.event_types.length > 0 ? home.event_types.map(entry) : card('', empty('None is described here.'))];
}
