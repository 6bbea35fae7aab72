// The fields of the forms. They are those of the requests in package api, which the server writes to requests.js.

import requests from './requests.js';

// The type of input for each shape of value. Any other is one word.
const inputs = {
  'int': 'number',
  'number': 'number',
  'bool': 'check',
  'secret': 'secret',
  'JSON': 'json',
  'KIND|JSON': 'json',
  'list': 'list',
  "'Name: value'": 'lines',
  'NAME=VALUE': 'labels',
};

// A scope can have a comma in it.
const ownInputs = {oauth_scopes: 'lines'};

// For any other number or duration, the API takes 0 to mean that none is given.
const takeZero = ['priority', 'overlap', 'in', 'jitter', 'call_wait'];

const examples = {
  'duration': ' Such as 90s or 7d.',
  'time': ' Such as 2027-01-04T12:00:00Z.',
  'NAME=VALUE': ' One on each line, such as order=1234.',
  'JSON': ' As JSON.',
  'KIND|JSON': ' As JSON.',
  "'Name: value'": ' Name: value on each line. A name alone keeps the value that is stored.',
};

function formField({name, label, shape, hint, main, required, options}) {
  const sentence = `${hint[0].toUpperCase()}${hint.slice(1).replace('(0: ', '(empty: ')}.`;
  return {
    name,
    label,
    required,
    type: options ? 'choice' : ownInputs[name] ?? inputs[shape] ?? 'word',
    options: options && ['', ...options],
    hint: sentence + (examples[shape] ?? ''),
    advanced: !main && !required,
    refusesZero: ['int', 'number', 'duration'].includes(shape) && !takeZero.includes(name),
  };
}

// fieldsOf returns a route's fields, but for those that the page fills in itself.
const fieldsOf = (route, ...but) => requests[route].filter(({name}) => !but.includes(name)).map(formField);

export const nameField = {name: 'name', label: 'Name', type: 'word', required: true};
export const queueField = {name: 'queue', label: 'Queue', type: 'word', required: true};

export const queueFields = fieldsOf('queues/put', 'name');
export const tenantFields = fieldsOf('tenants/put', 'name', 'queue');
export const topicFields = fieldsOf('topics/put', 'name');
export const jobFields = fieldsOf('jobs/enqueue');
export const newScheduleFields = [nameField, queueField, ...fieldsOf('schedules/create', 'name', 'queue')];
export const scheduleFields = fieldsOf('schedules/put', 'name', 'queue', 'start_paused');
export const newWebhookFields = [nameField, ...fieldsOf('webhooks/create', 'name')];
export const webhookFields = fieldsOf('webhooks/put', 'name', 'topic', 'secret', 'signing', 'start');
export const rotationFields = fieldsOf('webhooks/rotate', 'name', 'if_incarnation');
export const replayFields = fieldsOf('webhooks/replay', 'name', 'if_incarnation');
export const signalFields = fieldsOf('workflows/signal', 'queue', 'id', 'start', 'no_reuse');
export const questionFields = fieldsOf('workflows/ask', 'queue', 'id', 'start', 'no_reuse', 'timeout');

const allInView = fields => fields.map(field => ({...field, advanced: false}));
export const backfillFields = allInView(fieldsOf('schedules/backfill', 'queue', 'name', 'if_incarnation'));
export const keyFields = allInView(fieldsOf('keys/create'));
