// Talking to the API, and the buttons that write through it.

import {h, search} from './dom.js';

export const session = {writes: false};

// An id in a job's arguments may have more digits than a JavaScript number holds.
const exact = (_, value, parsed) =>
  typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && JSON.rawJSON ? JSON.rawJSON(parsed.source) : value;

async function call(path, options) {
  // A page whose address has a password in it may not fetch relative to that.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, {signal: AbortSignal.timeout(30000), ...options});
  const isJSON = response.headers.get('Content-Type')?.startsWith('application/json');
  const body = isJSON ? JSON.parse(await response.text(), exact) : {error: `the answer was a ${response.status}, and not from Tenure: you may need to sign in again`};
  if (!response.ok || !isJSON) throw Object.assign(new Error(body.error), {status: response.status});
  return body;
}

export const get = (route, values = {}) => call(`${route}?${search(values)}`);

let hiding;

function toast(text, failed) {
  const node = document.getElementById('toast');
  Object.assign(node, {textContent: text, className: failed ? 'red' : '', hidden: false});
  clearTimeout(hiding);
  hiding = setTimeout(() => { node.hidden = true; }, failed ? 12000 : 4000);
}

// ask resolves to the numbers that were entered, or to null.
function ask(question, label, numbers) {
  const inputs = Object.entries(numbers).map(([name, value]) => h('input', {name, value, type: 'number', min: 1, required: ''}));
  const dialog = h('dialog', h('form', {method: 'dialog'},
    h('p', question),
    inputs.map(input => h('label', input.name, input)),
    h('div.bar', h('button', {type: 'button', onclick: () => dialog.close()}, 'Back'), h('button.red', {value: 'yes'}, label))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue ? Object.fromEntries(inputs.map(input => [input.name, Number(input.value)])) : null);
    };
  });
}

// action is a button that posts body to a route, if the dashboard may write.
export function action(label, route, body, {question, numbers = {}, done = () => `${label}: done.`, then} = {}) {
  const onclick = async () => {
    const entered = question ? await ask(question, label, numbers) : {};
    if (!entered) return;
    try {
      toast(done(await call(route, {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify({...body, ...entered})})));
      if (then) location.hash = then;
    } catch (error) {
      toast(error.message, true);
    }
    dispatchEvent(new Event('written'));
  };
  return session.writes && h(`button.${route.endsWith('/delete') ? 'red' : ''}`, {type: 'button', 'data-route': route, onclick}, label);
}
