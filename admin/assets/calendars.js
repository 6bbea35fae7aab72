// The calendars, on whose dates schedules do not fire.

import {action, seen} from './actions.js';
import {here, pick} from './address.js';
import {get, post, refusal} from './api.js';
import {bar, card, count, counted, empty, facts, h, heading, link, moment, table, when} from './dom.js';
import {nameField} from './fields.js';
import {formButton} from './forms.js';
import {listed, pager, queueChoice} from './lists.js';
import {listAt} from './places.js';

const maxFileBytes = 8 << 20;
const dayLength = 86400000;

const dateFields = [
  {name: 'dates', label: 'Dates', type: 'lines', hint: 'One on each line, such as 2027-12-25. A range of dates, or of times with a zone, has .. between its ends.'},
  {name: 'file', label: 'Add those of a file', type: 'file', hint: 'In iCalendar (.ics), or with a date on each line.'},
  {name: 'tz', label: 'Zone of the file', type: 'word', hint: 'For its times that name none, such as Europe/Berlin.', advanced: true},
];

export async function calendars(values) {
  const {queue, menu} = await queueChoice(values);
  const page = await listed('calendars/list', {...pick(values, 'offset'), queue});
  const create = {label: 'Create', fields: [nameField, ...dateFields], save: entered => save('calendars/create', {queue, name: entered.name}, entered)};
  return () => [
    bar(heading('Calendars'), menu(), formButton('New calendar', `Queue ${queue}`, 'calendars/create', create)),
    card('', page.items.length === 0 ? empty('This queue has no calendars.', 'tenure calendars put NAME --file holidays.ics') : table(page.items, c => c.name, [
      ['Calendar', c => link(c.name, 'calendar', {queue, name: c.name}), 'name'],
      ['Entries', c => count(c.dates.length), 'number'],
      ['Last date', c => c.last_date?.slice(0, 10)],
      ['Edited', c => when(c.edited_at)],
    ])),
    pager(page),
  ];
}

export async function calendar({queue, name, month}) {
  const c = await get('calendars/get', {queue, name});
  const users = (await get('schedules/list', {queue: c.queue, all: true})).items.filter(s => s.calendar === name);
  const subject = `Calendar ${name}`;
  const edit = {fields: dateFields, record: c, save: entered => save('calendars/update', pick(c, 'queue', 'name', 'edited_at'), entered)};
  return () => [
    bar(heading(name),
      formButton('Edit', subject, 'calendars/update', edit),
      action('Delete', subject, 'calendars/delete', {queue, name, ...seen(c)}, {done: 'deleted', question: `Delete calendar ${name}?`, goTo: listAt('calendars')})),
    h('div.grid', monthCard(c.dates, month), card('Calendar', facts([
      ['Queue', c.queue],
      ['Entries', count(c.dates.length)],
      ['Last date', c.last_date?.slice(0, 10)],
      ['Edited', moment(c.edited_at)],
      ['Used by', users.length > 0 ? users.map(s => h('div', link(s.name, 'schedule', pick(s, 'queue', 'name')))) : 'no schedule'],
    ]))),
  ];
}

function inBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(',') + 1));
    reader.onerror = () => reject(refusal('the file cannot be read', 'file'));
    reader.readAsDataURL(file);
  });
}

async function datesIn(file, tz) {
  if (file.size > maxFileBytes) throw refusal('the file is too large: the limit is 8 MiB', 'file');
  const {dates} = await post('calendars/read-file', {file: file.name, content_base64: await inBase64(file), tz}).catch(error => {
    throw refusal(error.message.replace('--tz', 'the zone of the file'), error.message.includes('--tz') ? 'tz' : 'file');
  });
  return dates;
}

async function save(route, body, {dates = [], file, tz}) {
  const added = file ? await datesIn(file, tz) : [];
  const {warnings = []} = await post(route, {...body, dates: [...dates, ...added]}).catch(error => {
    throw Object.assign(error, {field: error.field ?? {invalid: 'dates', exists: 'name'}[error.code]});
  });
  return [`Calendar ${body.name}: saved${file ? `, with ${counted(added.length, 'date')} from the file` : ''}.`, ...warnings].join(' ');
}

const dayOf = time => new Date(time).toISOString().slice(0, 10);

// monthCard takes a month such as 2027-12. A date is in the zone of whichever schedule uses it, and a range of times is shown in UTC.
function monthCard(entries, month) {
  const shown = /^\d{4}-(0[1-9]|1[0-2])$/.test(month) ? month : dayOf(Date.now()).slice(0, 7);
  const [year, number] = shown.split('-').map(Number);
  const startOf = later => Date.UTC(year, number - 1 + later);
  const ranges = entries.filter(entry => entry.includes('..')).map(entry => entry.split('..').map(Date.parse));
  const days = Array.from({length: (startOf(1) - startOf(0)) / dayLength}, (_, i) => startOf(0) + i * dayLength);
  const cell = (start, i) => {
    const within = ranges.filter(([from, to]) => from < start + dayLength && to > start);
    const time = at => at <= start || at >= start + dayLength ? '' : new Date(at).toISOString().slice(11, 16);
    const notes = entries.includes(dayOf(start)) ? ['all day'] : within.map(([from, to]) => `${time(from) || '00:00'} to ${time(to) || '24:00'} UTC`);
    const style = i === 0 ? {gridColumnStart: String((new Date(start).getUTCDay() + 6) % 7 + 1)} : undefined;
    return h(notes.length > 0 ? 'li.taken' : 'li', {key: start, style}, h('time', {datetime: dayOf(start)}, i + 1), notes.map(note => h('small', note)));
  };
  const turn = (text, later) => h('a.tab', {key: text, href: here({month: dayOf(startOf(later)).slice(0, 7)})}, text);
  return card(new Date(startOf(0)).toLocaleDateString('en', {month: 'long', year: 'numeric', timeZone: 'UTC'}),
    h('div.month.dim', {'aria-hidden': 'true'}, ['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'].map(day => h('span', day))),
    h('ol.month', days.map(cell)),
    h('div.bar.padded', turn('Earlier month', -1), turn('Later month', 1)));
}
