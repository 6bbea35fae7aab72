// Forms that create or edit a record. fields.js has their fields.

import {button, explain} from './actions.js';
import {parseJSON} from './api.js';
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
  text: {show: String, read: text => text},
  word: {show: String, read: text => text.trim()},
  number: {show: JSON.stringify, read: readNumber, input: {type: 'number', step: 'any'}},
  secret: {show: String, read: text => text.trim(), input: {type: 'password', autocomplete: 'new-password'}},
  list: {show: list => list.join(', '), read: text => items(text, ',')},
  lines: {show: lines => lines.join('\n'), read: text => items(text, '\n'), area: true},
  labels: {show: labels => labelTexts(labels).join('\n'), read: text => Object.fromEntries(items(text, '\n').map(readLabel)), area: true},
  json: {show: jsonText, read: parseJSON, area: true},
};

// A field is {name, label, type, hint, required, options, advanced}. Its type is one of the above, "check" or "choice".
function control(field, value) {
  const {name, required} = field;
  if (field.type === 'check') return h('input', {name, type: 'checkbox', defaultChecked: Boolean(value)});
  if (field.type === 'choice') {
    return h('select', {name}, field.options.map(option => h('option', {value: option, defaultSelected: option === (value ?? '')}, option || 'default')));
  }
  const type = types[field.type];
  const defaultValue = value === undefined ? '' : type.show(value);
  return h(type.area ? 'textarea' : 'input', {name, required, defaultValue, spellcheck: false, ...type.input});
}

const labelled = record => field => h(`label.${field.type}`, {key: field.name}, field.label, control(field, record[field.name]), field.hint && h('small', field.hint));

// read returns the fields that are filled in.
function read(form, fields) {
  const body = {};
  for (const field of fields) {
    const input = form.elements.namedItem(field.name);
    if (field.type === 'check') {
      body[field.name] = input.checked;
    } else if (input.value.trim() !== '') {
      try {
        body[field.name] = (types[field.type] ?? types.text).read(input.value);
      } catch (error) {
        throw Object.assign(new Error(`${field.label} is not JSON: ${error.message}`), {certain: true});
      }
    }
  }
  return body;
}

// fill opens a form, and resolves once that has closed.
//
// save stores what was entered, and returns what to say. If it throws, the form stays open and shows why. preview, if
// it is given, returns something to show for what has been entered so far.
export async function fill({title, label = 'Save', fields, record = {}, note, save, preview}) {
  const state = {saving: false, error: '', previewed: undefined, turn: 0};
  const advanced = fields.filter(field => field.advanced);

  async function showPreview(form) {
    const turn = ++state.turn;
    const previewed = await preview?.(form);
    if (turn !== state.turn) return;
    state.previewed = previewed;
    dialog.redraw();
  }

  async function onSubmit(form) {
    if (state.saving) return;
    Object.assign(state, {saving: true, error: ''});
    dialog.redraw();
    sayBusy(`${title}…`);
    try {
      sayDone(await save(read(form, fields)));
      dialog.close();
    } catch (error) {
      const advice = error.code === 'conflict' ? '. Go back, and open the form again to see their change.' : '';
      Object.assign(state, {saving: false, error: explain(error) + advice});
      if (dialog.isOpen()) sayNothing();
      else sayFailed(`${title}: ${state.error}`);
      dialog.redraw();
    }
  }

  const dialog = openDialog({
    title,
    onSubmit,
    onInput: event => showPreview(event.currentTarget),
    content: () => [
      note && h('p.dim', note),
      fields.filter(field => !field.advanced).map(labelled(record)),
      preview && h('div.preview', {'aria-live': 'polite'}, state.previewed),
      advanced.length > 0 && h('details', h('summary', 'More settings'), advanced.map(labelled(record))),
      h('p.red', {role: 'alert'}, state.error),
      bar(backButton(), h('button.primary', {'aria-busy': state.saving ? 'true' : undefined}, label)),
    ],
  });
  showPreview(document.querySelector('dialog form'));
  await dialog.closed;
}

// formButton opens a form. The form keeps the record as it was when the button was pressed.
export const formButton = (label, subject, form) => button(label, subject, () => fill({title: `${label}: ${subject}`, ...form}));

// settingsOf returns a record's values for some fields, as they were read.
export const settingsOf = (record, fields) => Object.fromEntries(fields.map(({name}) => [name, record[name]]));
