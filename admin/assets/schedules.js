import {action, actionsColumn, pauseOrResume} from './actions.js';
import {href, pick} from './address.js';
import {get, post} from './api.js';
import {badge, bar, card, count, empty, facts, h, heading, json, link, moment, stale, table, when} from './dom.js';
import {newScheduleFields, scheduleFields} from './fields.js';
import {formButton} from './forms.js';
import {jobTable} from './jobs.js';
import {chips, filterBox, listed, pager, tabs} from './lists.js';

export async function schedules(values) {
  const page = await listed('schedules/list', pick(values, 'queue', 'search', 'state', 'offset'));
  const filtered = values.search || values.state || values.queue;
  const nothing = filtered ? ['No schedule matches these filters.'] : ['There are no schedules yet.', `tenure schedules put nightly --cron '0 3 * * *' --kind KIND`];
  return () => [
    bar(heading('Schedules'), filterBox('Name'), createButton()),
    chips('queue'),
    tabs('state', ['active', 'failing', 'overdue', 'paused', 'ended']),
    card('', page.items.length > 0 ? scheduleTable(page.items) : empty(...nothing)),
    pager(page),
  ];
}

const scheduleTable = items => table(items, s => [s.queue, s.name], [
  ['Schedule', s => [s.corrupt ? s.name : link(s.name, 'schedule', {queue: s.queue, name: s.name}), h('div.dim', `${s.kind} in ${s.queue}`)], 'name'],
  ['Cron', s => [h('code', s.cron), h('div.dim', s.description)], 'name'],
  ['State', s => [badge(s.state, s.corrupt), stale(s)]],
  ['Next tick', s => when(s.upcoming[0])],
  ['Last tick', s => [when(s.status.last), ' ', badge(s.status.last_outcome)]],
  ['Ticks', s => count(s.status.ticks), 'number'],
  ['Skipped', s => count(s.status.skipped), 'number'],
  actionsColumn(s => buttons(s)),
]);

export async function schedule({queue, name}) {
  const [s, recent] = await Promise.all([get('schedules/get', {queue, name}), get('jobs/list', {queue, schedule: name, limit: 10})]);
  return () => [
    bar(heading(s.name, badge(s.state), stale(s)), buttons(s, href('schedules'))),
    h('div.grid',
      card('When', facts([
        ['Cron', h('code', s.cron)],
        ['Means', s.description],
        ['Warning', s.warnings && h('span.amber', s.warnings.join(' '))],
        ['Next ticks', s.upcoming.length > 0 && s.upcoming.map(tick => h('div', moment(tick)))],
        ['Overdue since', s.state === 'overdue' && moment(s.status.overdue)],
      ])),
      card('What', facts([
        ['Kind', s.kind],
        ['Queue', link(s.queue, 'jobs', {queue: s.queue})],
        ['Tenant', s.tenant],
        ['On overlap', s.overlap],
        ['Missed ticks', s.missed],
        ['Declared by', s.owner],
        ['Ticks', `${count(s.status.ticks)} fired, ${count(s.status.skipped)} skipped`],
      ]))),
    card('Recent ticks', s.recent ? recentTicks(s.recent) : empty('It has had no tick yet.')),
    recent.items.length > 0 && card(['Its latest jobs ', link('(all)', 'jobs', {queue: s.queue, schedule: name})], jobTable(recent.items, false)),
    json('Arguments', s.args),
  ];
}

const recentTicks = stretches => table(stretches.toReversed(), t => t.first, [
  ['Fate', t => badge(t.fate)],
  ['Ticks in a row', t => count(t.count), 'number'],
  ['First', t => moment(t.first)],
  ['Last', t => moment(t.last)],
]);

// Two queues can each have a schedule of one name.
const subjectOf = ({name, queue}) => `Schedule ${name} in ${queue}`;

function buttons(s, afterDelete) {
  const {queue, name} = s;
  const subject = subjectOf(s);
  const ref = {queue, name};
  return [
    !s.corrupt && action('Run now', subject, 'schedules/trigger', ref, {done: ({id}) => ['enqueued job ', link(id, 'job', {queue, id})]}),
    !s.corrupt && pauseOrResume(subject, 'schedules', ref, s.paused),
    !s.corrupt && editButton(s),
    action('Delete', subject, 'schedules/delete', ref, {done: 'deleted', question: `Delete schedule ${name} of queue ${queue}? Its jobs stay.`, then: afterDelete}),
  ];
}

// preview says what the form's expression means, and when it would fire.
async function preview(form, name) {
  const entered = key => form.elements.namedItem(key)?.value.trim();
  if (!entered('cron')) return undefined;
  try {
    const p = await get('schedules/preview', {name: name ?? entered('name'), cron: entered('cron'), tz: entered('tz'), dialect: entered('dialect')});
    return [
      h('b', p.description),
      p.warnings?.map(warning => h('div.amber', warning)),
      h('div.dim', entered('calendar') ? 'Next ticks, without its calendar:' : 'Next ticks:'),
      p.upcoming.map(tick => h('div', moment(tick))),
    ];
  } catch (error) {
    return h('span.red', error.message);
  }
}

function createButton() {
  const save = async spec => {
    await post('schedules/create', spec);
    return `${subjectOf(spec)}: created.`;
  };
  const fields = newScheduleFields;
  return formButton('New schedule', 'Schedules', {title: 'New schedule', label: 'Create', fields, record: {queue: 'default'}, save, preview});
}

function editButton(s) {
  const save = async spec => {
    await post('schedules/update', {...spec, ...pick(s, 'queue', 'name', 'incarnation', 'generation')});
    return `${subjectOf(s)}: saved.`;
  };
  const note = s.owner && `${s.owner} declares this schedule, and will put it back as it was when it next starts.`;
  return formButton('Edit', subjectOf(s), {fields: scheduleFields, record: s, note, save, preview: form => preview(form, s.name)});
}
