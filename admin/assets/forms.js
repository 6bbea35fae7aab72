// Forms that create or edit a record. fields.js has their fields.

import {button, explain} from './actions.js';
import {parseJSON, refusal} from './api.js';
import {backButton, openDialog} from './dialog.js';
import {bar, h, jsonText, labelTexts} from './dom.js';
import {sayBusy, sayDone, sayFailed, sayNothing} from './toast.js';

const items = (text, separator) => text.split(separator).map(item => item.trim()).filter(Boolean);

// A whole number keeps all its digits.
const readNumber = text => /^-?[1-9]\d*$/.test(text) ? parseJSON(text) : Number(text);

// The server says what is wrong with a label that lacks its value.
const readLabel = text => text.match(/^([^=]*)=?(.*)$/).slice(1);

// How each type of field shows a value, and reads one from text that is not empty.
const types = {
  word: {show: String, read: text => text.trim()},
  number: {show: JSON.stringify, read: readNumber, input: {type: 'number', step: 'any'}},
  secret: {show: String, read: text => text.trim(), input: {type: 'password', autocomplete: 'new-password'}},
  list: {show: list => list.join(', '), read: text => items(text, ',')},
  lines: {show: lines => lines.join('\n'), read: text => items(text, '\n'), area: true},
  labels: {show: labels => labelTexts(labels).join('\n'), read: text => Object.fromEntries(items(text, '\n').map(readLabel)), area: true},
  json: {show: jsonText, read: parseJSON, area: true},
};

// A field is {name, label, type, hint, required, options, advanced, refusesZero}. Its type is one of the above, "check", "choice" or "file".
// It can also be "checks", whose options are each {value, hint}.
function control(field, value, state) {
  const {name, required} = field;
  if (field.type === 'check') return h('input', {name, type: 'checkbox', defaultChecked: Boolean(value), ...state});
  if (field.type === 'file') return h('input', {name, type: 'file', ...state});
  if (field.type === 'choice') {
    const option = text => h('option', {value: text, defaultSelected: text === (value ?? '')}, text || (required ? 'choose one' : 'default'));
    return h('select', {name, required, ...state}, field.options.map(option));
  }
  const type = types[field.type];
  const defaultValue = value === undefined ? '' : type.show(value);
  return h(type.area ? 'textarea' : 'input', {name, required, defaultValue, spellcheck: false, ...type.input, ...state});
}

function checks(field, chosen = []) {
  const box = ({value, hint}) => h('label.check', {key: value},
    h('span', value, hint && h('small', ` ${hint}`)),
    h('input', {name: field.name, type: 'checkbox', value, defaultChecked: chosen.includes(value)}));
  return h('fieldset', h('legend', field.label), h('p', h('small', field.hint)), field.options.map(box));
}

// labelled shows a field, with the failure if that is about it.
function labelled(field, record, failure) {
  const isAtFault = failure?.field === field.name;
  const state = {'aria-invalid': isAtFault ? 'true' : undefined, 'aria-describedby': isAtFault ? 'fault' : undefined};
  const value = record[field.name];
  return h('div.field', {key: field.name},
    field.type === 'checks' ? checks(field, value) : h(`label.${field.type}`, field.label, control(field, value, state), field.hint && h('small', field.hint)),
    isAtFault && h('p.red', {id: 'fault', role: 'alert'}, failure.text));
}

// readField returns nothing for a field that is empty. Space around a word is dropped, unless it was stored that way.
function readField(form, field) {
  const input = form.elements.namedItem(field.name);
  if (field.type === 'checks') return new FormData(form).getAll(field.name);
  if (field.type === 'check') return input.checked;
  if (field.type === 'file') return input.files[0];
  if (input.value.trim() === '') return undefined;
  if (field.type === 'choice' || (field.type === 'word' && input.value === input.defaultValue)) return input.value;
  if (field.refusesZero && /^\s*0*\.?0*[a-z]*\s*$/.test(input.value) && input.value.includes('0')) {
    throw refusal('0 would count as if this were empty, and would stop nothing. Leave it empty, or use Pause to stop the work.', field.name);
  }
  try {
    return types[field.type].read(input.value);
  } catch (error) {
    throw refusal(`${field.label} is not JSON: ${error.message}`, field.name);
  }
}

const read = (form, fields) => Object.fromEntries(fields.map(field => [field.name, readField(form, field)]).filter(([, value]) => value !== undefined));

function showField(form, name) {
  const input = form.querySelector(`[name="${name}"]`);
  input?.closest('details')?.setAttribute('open', '');
  input?.focus();
}

const keepPage = event => event.preventDefault();

// fill opens a form. It resolves once that has closed, and what it has sent has been answered.
//
// save stores what was entered, and returns what to say. If it throws, the form stays open and shows why. preview, if
// it is given, returns something to show for what has been entered so far.
export async function fill({title, label = 'Save', fields, record = {}, note, save, preview}) {
  const state = {saving: undefined, failure: undefined, previewed: undefined, turn: 0};
  const show = field => labelled(field, record, state.failure);
  const advanced = fields.filter(field => field.advanced);

  async function showPreview(form) {
    const turn = ++state.turn;
    const previewed = await preview?.(form);
    if (turn !== state.turn) return;
    state.previewed = previewed;
    dialog.redraw();
  }

  async function send(form) {
    sayBusy(`${title}…`);
    try {
      sayDone(await save(read(form, fields)));
      dialog.close();
    } catch (error) {
      const advice = error.code === 'conflict' ? '. Go back, and open the form again to see their change.' : '';
      const key = error.field?.match(/^\w+/)?.[0];
      state.failure = {text: explain(error) + advice, field: fields.find(field => field.name === key)?.name};
      if (dialog.isOpen()) sayNothing();
      else sayFailed(`${title}: ${state.failure.text}`);
    }
  }

  async function onSubmit(form) {
    if (state.saving) return;
    addEventListener('beforeunload', keepPage);
    state.failure = undefined;
    state.saving = send(form);
    dialog.redraw();
    await state.saving;
    removeEventListener('beforeunload', keepPage);
    state.saving = undefined;
    dialog.redraw();
    if (state.failure?.field) showField(form, state.failure.field);
  }

  const dialog = openDialog({
    title,
    onSubmit,
    onInput: event => showPreview(event.currentTarget),
    content: () => [
      note && h('p.dim', note),
      fields.filter(field => !field.advanced).map(show),
      preview && h('div.preview', {'aria-live': 'polite'}, state.previewed),
      advanced.length > 0 && h('details', h('summary', 'More settings'), advanced.map(show)),
      h('p.red', {role: 'alert'}, !state.failure?.field && state.failure?.text),
      bar(backButton(), h('button.primary', {'aria-busy': state.saving ? 'true' : undefined}, label)),
    ],
  });
  showPreview(document.querySelector('dialog form'));
  await dialog.closed;
  await state.saving;
}

// formButton opens a form that saves by a route. The form keeps the record as it was when the button was pressed. To give each
// opening something of its own, make form a function.
export function formButton(label, subject, route, form) {
  return button(label, subject, route, () => fill({title: `${label}: ${subject}`, ...typeof form === 'function' ? form() : form}));
}

// fillForAnswer is fill for a route whose answer has a secret, and returns that answer. It does so even if the write only may have
// been made, or the form was closed before the answer came.
export async function fillForAnswer(form, send, done) {
  let answer = {};
  const save = async entered => {
    answer = await send(entered).catch(error => {
      if (!error.unknown) throw error;
      return {...error.unknown, unsure: true};
    });
    return done(answer, answer.unsure ? 'may have been ' : '');
  };
  await fill({...form, save});
  return answer;
}

// settingsOf returns a record's values for some fields, as they were read.
export const settingsOf = (record, fields) => Object.fromEntries(fields.map(({name}) => [name, record[name]]));

// settingFacts lists those of them that are set, as the form would show them.
export function settingFacts(record, fields) {
  const text = (field, value) => field.type === 'check' ? 'yes' : (types[field.type] ?? types.word).show(value);
  return fields.filter(({name}) => record[name]).map(field => [field.label, text(field, record[field.name])]);
}
