// The buttons that change something.

import {post} from './api.js';
import {confirm} from './dialog.js';
import {h} from './dom.js';
import {may, session} from './session.js';
import {sayBusy, sayDone, sayFailed} from './toast.js';

// The buttons whose work is under way, by their keys.
const busy = new Set();

// button is shown only if the caller may use its route. It stays busy until work is over and the page has been read again.
//
// subject names the record, as in "Queue mail". Buttons that take each other's place share a slot, and the focus
// passes from the one that was pressed to the other.
export function button(label, subject, route, work, {slot = label, danger = false} = {}) {
  const key = `${subject}\n${label}`;
  const place = `${subject}\n${slot}`;
  async function onClick() {
    if (busy.has(key)) return;
    busy.add(key);
    session.redraw();
    try {
      await work();
    } catch (error) {
      sayFailed(`${subject}: ${label} failed: ${explain(error)}`);
    }
    await session.refresh();
    busy.delete(key);
    session.redraw();
    if (document.activeElement.matches('body, h1')) {
      [...document.querySelectorAll('main button')].find(other => other.dataset.place === place)?.focus();
    }
  }
  const isBusy = busy.has(key) ? 'true' : undefined;
  return may(route) && h(danger ? 'button.red' : 'button', {
    key,
    type: 'button',
    'data-place': place,
    'aria-label': `${label}: ${subject}`,
    'aria-busy': isBusy,
    'aria-disabled': isBusy,
    onClick,
  }, label);
}

// explain is the text of an error from a write.
export const explain = error => error.status || error.certain ? error.message : `${error.message}, so it may or may not have been done`;

// action is a button that posts a body to a route.
//
// question, if there is one, is asked first; it can be a function that reads what it needs. done is what has then happened, or a
// function of the answer that says so or throws. goTo is an address to go to afterwards.
export function action(label, subject, route, body, {done, question, goTo, slot}) {
  return button(label, subject, route, async () => {
    const asked = typeof question === 'function' ? await question().catch(asCertain) : question;
    if (asked && !await confirm(asked, label)) return;
    sayBusy(`${subject}: ${label}…`);
    const answer = await post(route, body);
    sayDone(`${subject}: `, typeof done === 'function' ? done(answer) : done, '.');
    if (goTo) location.hash = goTo;
  }, {slot, danger: route.endsWith('delete')});
}

function asCertain(error) {
  throw Object.assign(error, {certain: true});
}

// seen is the part of a body that has a write fail if the record was made anew after it was shown.
export const seen = record => ({if_incarnation: record.incarnation});

// pauseOrResume takes the start of the two routes, such as "queues/".
export function pauseOrResume(subject, routes, body, paused) {
  return paused
    ? action('Resume', subject, `${routes}resume`, body, {done: 'resumed', slot: 'pause'})
    : action('Pause', subject, `${routes}pause`, body, {done: 'paused', slot: 'pause'});
}

// actionsColumn is the last column of a table, if there can be any actions.
export const actionsColumn = buttons => session.writes && ['Actions', buttons, 'actions'];
