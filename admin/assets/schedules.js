import {action, get} from './api.js';
import {badge, card, count, empty, filter, h, link, pager, stale, table, when} from './dom.js';

export async function schedules(values) {
  const page = await get('schedules/list', values);
  return [
    h('div.bar', h('h1', 'Schedules'), filter('Name', 'schedules', values, 'search')),
    card('', page.items.length > 0 ? scheduleTable(page.items) : values.search ? empty('No schedule has that in its name.')
      : empty('There are no schedules yet.', `tenure schedules put nightly --cron '0 3 * * *' --kind KIND`)),
    pager('schedules', values, page),
  ];
}

const state = s => s.corrupt ? 'corrupt' : s.paused ? 'paused' : s.status.fresh && !s.status.next ? 'ended' : 'active';

const scheduleTable = items => table(items, [
  ['Schedule', s => [link(s.name, 'jobs', {queue: s.queue, schedule: s.name}), h('div.dim', `${s.kind} in ${s.queue}`)]],
  ['Cron', s => [h('code', s.cron), h('div.dim', s.meaning)]],
  ['State', s => [badge(state(s), s.corrupt), stale(s)]],
  ['Next ticks', s => s.upcoming.length === 0 ? when() : [when(s.upcoming[0]), h('div.dim', s.upcoming.slice(1).map((tick, i) => [i ? ', ' : 'then ', when(tick)]))]],
  ['Last tick', s => [when(s.status.last), ' ', badge(s.status.last_outcome)]],
  ['Ticks', s => count(s.status.ticks), 'number'],
  ['Skipped', s => count(s.status.skipped), 'number'],
  ['', actions, 'actions'],
]);

function actions({queue, name, paused}) {
  return [
    action('Run now', 'schedules/trigger', {queue, name}, {done: receipt => `Enqueued job ${receipt.id}.`}),
    paused ? action('Resume', 'schedules/resume', {queue, name}) : action('Pause', 'schedules/pause', {queue, name}),
    action('Delete', 'schedules/delete', {queue, name}, {question: `Delete schedule ${name}? Its jobs stay.`}),
  ];
}
