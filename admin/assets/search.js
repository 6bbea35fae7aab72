import {get} from './api.js';
import {badge, bar, card, empty, heading, link, table} from './dom.js';

// Where each sort of thing is shown.
const places = {
  job: ({queue, name}) => ['job', {queue, id: name}],
  run: ({queue, name}) => ['job', {queue, id: name}],
  batch: ({queue, name}) => ['batch', {queue, name}],
  schedule: ({queue, name}) => ['schedule', {queue, name}],
  tenant: ({queue, name}) => ['tenants', {queue, search: name}],
  queue: ({name}) => ['jobs', {queue: name}],
  webhook: ({name}) => ['webhook', {name}],
  topic: ({name}) => ['topic', {name}],
  event: ({topic, name}) => ['event', {topic, id: name}],
};

export async function search(values) {
  const {items} = await get('search', {search: values.search, limit: 200});
  const nothing = 'No job, run, batch, schedule, tenant, queue, webhook or topic has that in its id or name, and no event has that id.';
  return () => [
    bar(heading(`Search for ${values.search}`)),
    card('', items.length === 0 ? empty(nothing) : table(items, hit => [hit.what, hit.queue, hit.topic, hit.name], [
      ['Id or name', hit => link(hit.name, ...places[hit.what](hit)), 'name'],
      ['Is a', hit => hit.what],
      ['In', hit => hit.queue ? `queue ${hit.queue}` : hit.topic && `topic ${hit.topic}`, 'name'],
      ['State', hit => badge(hit.state)],
    ])),
  ];
}
