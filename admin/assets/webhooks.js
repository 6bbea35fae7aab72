// The list of webhooks, and the forms that create and edit one.

import {actionsColumn, button, pauseOrResume, seen} from './actions.js';
import {pick} from './address.js';
import {post} from './api.js';
import {showSecret} from './dialog.js';
import {badge, bar, card, count, empty, h, heading, link, stale, table, when} from './dom.js';
import {newWebhookFields, rotationFields, webhookFields} from './fields.js';
import {fillForAnswer, formButton} from './forms.js';
import {chips, filterBox, listed, pager, tabs} from './lists.js';

export async function webhooks(values) {
  const page = await listed('webhooks/list', pick(values, 'search', 'topic', 'state', 'after', 'offset'));
  const filtered = values.search || values.state || values.topic;
  const nothing = filtered ? ['No webhook matches these filters.'] : ['There are no webhooks yet.', 'tenure webhooks create NAME --topic TOPIC --url URL'];
  return () => [
    bar(heading('Webhooks'), filterBox('Name'), createButton(values.topic)),
    chips('topic'),
    tabs('state', ['unhealthy', 'active', 'failing', 'disabled', 'paused']),
    card('', page.items.length > 0 ? webhookTable(page.items) : empty(...nothing)),
    pager(page, {lastOf: w => w.name}),
  ];
}

// trouble says why a webhook is not delivering, or nothing if it is healthy.
export function trouble({corrupt, disabled, status}) {
  if (status.state === 'active' || status.state === 'paused') return undefined;
  if (status.state === 'leaderless') return 'no process that delivers webhooks is running, or none has its key';
  if (status.state === 'stalled') return 'an event is waiting, and no call has been answered lately';
  return corrupt ?? disabled ?? status.blocked ?? status.failing;
}

// givenUp leaves out the events that a retry has since delivered.
export const givenUp = status => status.given_up - (status.recovered ?? 0);

// A URL's path and query can hold a token, so a list shows only its host.
const host = url => url.match(/^\w+:\/\/(?:[^@/]*@)?([^/?#]*)/)?.[1];

const webhookTable = items => table(items, w => w.name, [
  ['Webhook', w => [link(w.name, 'webhook', {name: w.name}), h('div.dim', host(w.url))], 'name'],
  ['Topic', w => w.topic && link(w.topic, 'topic', {name: w.topic}), 'name'],
  ['State', w => [badge(w.status.state), stale(w), w.status.state === 'failing' && [' since ', when(w.status.failing_since)], h('div.dim', trouble(w)?.slice(0, 120))], 'wrap'],
  ['Lag', w => count(w.status.lag), 'number'],
  ['Given up', w => count(givenUp(w.status)), 'number'],
  ['Last success', w => when(w.status.last_success)],
  ['Leader', w => w.status.leader ?? when(), 'name'],
  actionsColumn(pauseOrResumeWebhook),
]);

export const refOf = w => ({name: w.name, ...seen(w)});

export const pauseOrResumeWebhook = w => pauseOrResume(`Webhook ${w.name}`, 'webhooks/', refOf(w), w.paused || w.disabled);

// secretButton opens a form whose route answers with a secret or a public key, and then shows that.
function secretButton(label, subject, route, form, ref, done) {
  return button(label, subject, route, async () => {
    const answer = await fillForAnswer(form, entered => post(route, {...ref, ...entered}), ({name}, doubt) => `Webhook ${name}: ${doubt}${done}.`);
    if (answer.secret) await showSecret(`The secret of ${answer.name}`, 'Copy it now, for the receiver. It is shown only once.', answer.secret);
    if (answer.public_key) await showSecret(`The public key of ${answer.name}`, 'The receiver needs it. The webhook’s page shows it too.', answer.public_key);
  });
}

function createButton(topic) {
  const form = {title: 'New webhook', label: 'Create', fields: newWebhookFields, record: {topic}};
  return secretButton('New webhook', 'Webhooks', 'webhooks/create', form, {}, 'created');
}

export function rotateButton(w) {
  const form = {title: `Rotate the secret of ${w.name}`, label: 'Rotate', fields: rotationFields};
  return secretButton('Rotate secret', `Webhook ${w.name}`, 'webhooks/rotate', form, refOf(w), 'rotated');
}

export function editButton(w) {
  const save = async spec => {
    await post('webhooks/update', {...spec, ...pick(w, 'name', 'topic', 'incarnation', 'generation')});
    return `Webhook ${w.name}: saved.`;
  };
  return formButton('Edit', `Webhook ${w.name}`, 'webhooks/update', {fields: webhookFields, record: w, save});
}
