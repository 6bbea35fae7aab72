// The one dialog that can be open.

import {bar, h} from './dom.js';
import {render} from './lib/preact.js';

const root = document.getElementById('dialog');

// openDialog shows a form, whose parts come from content(). It returns the dialog's controls, and closed, a promise.
// Without a title, it is a question. One that stays is not closed when the page's address changes.
export function openDialog({title, content, onSubmit, onInput, stays}) {
  let ended;
  const closed = new Promise(resolve => { ended = resolve; });
  const submit = event => {
    event.preventDefault();
    onSubmit(event.target);
  };
  const draw = () => render(
    h('dialog', {'aria-label': title ?? 'Confirm', 'data-stays': stays ? '' : undefined}, h('form', {onSubmit: submit, onInput}, title && h('h2', title), content())),
    root);
  root.firstChild?.close();
  render(null, root);
  draw();
  const element = root.firstChild;
  element.addEventListener('close', () => {
    if (element.isConnected) render(null, root); // or the next dialog has taken its place already
    ended();
  });
  element.showModal();
  return {closed, redraw: () => element.open && draw(), close: () => element.close(), isOpen: () => element.open};
}

// leaveDialog is for a new address: what was open was about the last page.
export const leaveDialog = () => root.querySelector('dialog:not([data-stays])')?.close();

export const backButton = (label = 'Back') => h('button', {type: 'button', onClick: event => event.target.closest('dialog').close()}, label);

// confirm resolves to whether the answer was yes. The question can be a list of paragraphs.
export async function confirm(question, label) {
  let yes = false;
  const dialog = openDialog({
    content: () => [[question].flat().map(paragraph => paragraph && h('p', paragraph)), bar(backButton(), h('button.red', label))],
    onSubmit() {
      yes = true;
      dialog.close();
    },
  });
  await dialog.closed;
  return yes;
}

// showSecret shows text to be copied.
export function showSecret(title, text, secret) {
  const select = event => event.target.select();
  return openDialog({
    title,
    stays: true,
    content: () => [h('p', text), h('input', {readOnly: true, value: secret, 'aria-label': title, onFocus: select}), bar(backButton('Close'))],
    onSubmit() {},
  }).closed;
}
