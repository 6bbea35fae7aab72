import {action, actionsColumn, pauseOrResume, seen} from './actions.js';
import {pick} from './address.js';
import {get, post, refusal} from './api.js';
import {badge, bar, card, count, counted, empty, facts, h, heading, json, link, moment, stale, table, when} from './dom.js';
import {backfillFields, newScheduleFields, scheduleFields} from './fields.js';
import {formButton, settingFacts} from './forms.js';
import {jobTable} from './jobs.js';
import {chips, filterBox, listed, pager, tabs} from './lists.js';
import {listAt} from './places.js';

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
  ['Last tick', s => [when(s.status.last), ' ', badge(s.status.last_job_outcome)]],
  ['Ticks', s => count(s.status.ticks), 'number'],
  ['Skipped', s => count(s.status.skipped), 'number'],
  actionsColumn(s => buttons(s)),
]);

// The settings that the page shows in words of its own.
const shownApart = ['cron', 'calendar', 'kind', 'args'];

export async function schedule({queue, name, offset}) {
  const [s, history, recent] = await Promise.all([
    get('schedules/get', {queue, name}),
    listed('schedules/history', {queue, name, offset, limit: 10}),
    get('jobs/list', {queue, schedule: name, limit: 10}),
  ]);
  const lately = ['blocked', 'paused'].map(fate => [fate, (s.recent ?? []).filter(t => t.fate === fate).reduce((sum, t) => sum + t.count, 0)]);
  return () => [
    bar(heading(s.name, badge(s.state), stale(s)), backfillButton(s), buttons(s, listAt('schedules'))),
    h('div.grid',
      card('When', facts([
        ['Cron', h('code', s.cron)],
        ['Means', s.description],
        ['Calendar', s.calendar && link(s.calendar, 'calendar', {queue: s.queue, name: s.calendar})],
        ['Warning', s.warnings && h('span.amber', s.warnings.join(' '))],
        ['Next ticks', s.upcoming.length > 0 && s.upcoming.map(tick => h('div', moment(tick, zoneOf(s))))],
        ['Overdue since', s.state === 'overdue' && moment(s.status.overdue, zoneOf(s))],
        ['Ticks', [`${count(s.status.ticks)} fired, ${count(s.status.skipped)} skipped`, lately.map(([fate, n]) => n > 0 && `, ${count(n)} lately ${fate}`)]],
      ])),
      card('What', facts([
        ['Kind', s.kind],
        ['Queue', link(s.queue, 'jobs', {queue: s.queue})],
        ['Declared by', s.owner],
        ...settingFacts(s, scheduleFields.filter(field => !shownApart.includes(field.name))),
      ]))),
    card('Recent ticks', history.items.length > 0 ? tickTable(s, history.items) : empty('It has had no tick yet.')),
    pager(history, {first: 'Latest ticks', next: 'Earlier ticks'}),
    recent.items.length > 0 && card(['Its latest jobs ', link('(all)', 'jobs', {queue: s.queue, schedule: name})], jobTable(recent.items, false)),
    json('Arguments', s.args),
  ];
}

const zoneOf = s => s.tz || 'UTC';

const meanings = {
  replaced: 'It cancelled an earlier job.',
  moved: 'The calendar blocked its own day.',
  retried: 'It brought forward the retry of an earlier job.',
  missed: 'No node could start it in time.',
  overlapped: 'An earlier job had not finished.',
  blocked: 'It fell on the calendar.',
  repeated: 'It had fired on another day.',
  paused: 'The schedule was paused.',
};

const canBeMadeUp = ['missed', 'overlapped', 'paused'];

const tickTable = (s, stretches) => table(stretches, t => [t.first, t.fate], [
  ['Fate', t => [badge(t.fate), h('div.dim', meanings[t.fate])], 'name'],
  ['Ticks in a row', t => count(t.count), 'number'],
  ['First', t => moment(t.first, zoneOf(s))],
  ['Last', t => moment(t.last, zoneOf(s))],
  actionsColumn(t => canBeMadeUp.includes(t.fate) && action('Backfill these', `${subjectOf(s)}, from ${t.first}`, 'schedules/backfill', {...refOf(s), from: t.first, to: t.last},
    {done: receipts => backfilled(s, receipts), question: `Enqueue a job for ${counted(t.count, `${t.fate} tick`)} of schedule ${s.name}?`})),
]);

function backfilled(s, receipts) {
  if (receipts.length === 0) {
    const calendar = s.calendar ? `, once those that calendar ${s.calendar} blocks or moves are left out` : '';
    throw refusal(`the schedule has no tick in that period${calendar}. Run now enqueues a job regardless.`);
  }
  const stored = receipts.filter(r => r.outcome === 'stored').length;
  return `${counted(stored, 'job')} enqueued${stored < receipts.length ? `, and ${count(receipts.length - stored)} there already` : ''}`;
}

function backfillButton(s) {
  const save = async period => {
    const receipts = await post('schedules/backfill', {...refOf(s), ...period}).catch(error => {
      throw Object.assign(error, {field: error.field ?? (error.code === 'invalid' ? 'from' : undefined)});
    });
    return `${subjectOf(s)}: ${backfilled(s, receipts)}.`;
  };
  return formButton('Backfill a period', subjectOf(s), 'schedules/backfill', {label: 'Backfill', fields: backfillFields, save});
}

const refOf = s => ({queue: s.queue, name: s.name, ...seen(s)});

// Two queues can each have a schedule of one name.
const subjectOf = ({name, queue}) => `Schedule ${name} in ${queue}`;

function buttons(s, afterDelete) {
  const {queue, name} = s;
  const subject = subjectOf(s);
  const ref = refOf(s);
  return [
    !s.corrupt && action('Run now', subject, 'schedules/trigger', ref, {done: ({id}) => ['enqueued job ', link(id, 'job', {queue, id})]}),
    !s.corrupt && pauseOrResume(subject, 'schedules/', ref, s.paused),
    !s.corrupt && editButton(s),
    action('Delete', subject, 'schedules/delete', ref, {done: 'deleted', question: `Delete schedule ${name} of queue ${queue}? Its jobs stay.`, goTo: afterDelete}),
  ];
}

// preview says what the form's timing means, and when it would fire. stored is the schedule, if it exists.
async function preview(form, stored) {
  const entered = Object.fromEntries([...new FormData(form)].map(([name, text]) => [name, text.trim()]));
  if (!entered.cron) return undefined;
  const ticksLeft = Number(entered.max_ticks) > 0 ? entered.max_ticks - (stored?.status.ticks ?? 0) : Infinity;
  try {
    const p = await get('schedules/preview', {...pick(entered, 'cron', 'tz', 'dialect', 'start', 'end'), name: stored?.name ?? entered.name});
    const ticks = p.upcoming.slice(0, Math.max(ticksLeft, 0));
    return [
      h('b', p.description),
      p.warnings?.map(warning => h('div.amber', warning)),
      ticks.length === 0 ? h('div.amber', 'It would have no more ticks.') : h('div.dim', entered.calendar ? 'Next ticks, without its calendar:' : 'Next ticks:'),
      ticks.map(tick => h('div', moment(tick, zoneOf(entered)))),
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
  return formButton('New schedule', 'Schedules', 'schedules/create', {title: 'New schedule', label: 'Create', fields, record: {queue: 'default'}, save, preview});
}

function editButton(s) {
  const save = async spec => {
    await post('schedules/update', {...spec, ...pick(s, 'queue', 'name', 'incarnation', 'generation')});
    return `${subjectOf(s)}: saved.`;
  };
  const note = s.owner && `${s.owner} declares this schedule, and will put it back as it was when it next starts.`;
  return formButton('Edit', subjectOf(s), 'schedules/update', {fields: scheduleFields, record: s, note, save, preview: form => preview(form, s)});
}
