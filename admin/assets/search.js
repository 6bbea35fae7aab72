import {get} from './api.js';
import {badge, bar, card, empty, h, heading, link, table} from './dom.js';

// Where each sort of thing is shown.
const places = {
  job: ({queue, name, incarnation}) => ['job', {queue, id: name, incarnation}],
  run: ({queue, name, incarnation}) => ['job', {queue, id: name, incarnation}],
  batch: ({queue, name}) => ['batch', {queue, name}],
  schedule: ({queue, name}) => ['schedule', {queue, name}],
  calendar: ({queue, name}) => ['calendar', {queue, name}],
  tenant: ({queue, name}) => ['jobs', {queue, tenant: name}],
  queue: ({name}) => ['jobs', {queue: name}],
  webhook: ({name}) => ['webhook', {name}],
  topic: ({name}) => ['topic', {name}],
  event: ({topic, name}) => ['event', {topic, id: name}],
};

export async function search(values) {
  const {items} = await get('search', {search: values.search, limit: 1000});
  const cutShort = items.filter(hit => hit.more).map(hit => hit.what);
  const nothing = 'No job, run, batch, schedule, calendar, tenant, queue, webhook or topic has that in its id or name, no event has that id, and nothing has it as a label.';
  return () => [
    bar(heading(`Search for ${values.search}`)),
    cutShort.length > 0 && h('p.amber', `More match than are shown, of these sorts: ${cutShort.join(', ')}. Type more of the name, or use the filters of their lists.`),
    card('', items.length === 0 ? empty(nothing) : table(items, hit => [hit.what, hit.queue, hit.topic, hit.name, hit.incarnation], [
      ['Id or name', hit => [link(hit.name, ...places[hit.what](hit)), hit.label && h('div.dim', hit.label)], 'name'],
      ['Is a', hit => hit.what],
      ['In', hit => hit.queue ? `queue ${hit.queue}` : hit.topic && `topic ${hit.topic}`, 'name'],
      ['State', hit => badge(hit.state)],
    ])),
  ];
}
