// The one dialog that can be open.

import {bar, h} from './dom.js';
import {render} from './lib/preact.js';

const root = document.getElementById('dialog');

// openDialog shows a form, whose parts come from content(). It returns the dialog's controls, and closed, a promise.
// With a title, the form is one to fill in; without, it is a question.
export function openDialog({title, content, onSubmit, onInput}) {
  let ended;
  const closed = new Promise(resolve => { ended = resolve; });
  const submit = event => {
    event.preventDefault();
    onSubmit(event.target);
  };
  const draw = () => render(
    h('dialog', {'aria-label': title ?? 'Confirm', 'data-question': title ? undefined : ''}, h('form', {onSubmit: submit, onInput}, title && h('h2', title), content())),
    root);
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

export const backButton = (label = 'Back') => h('button', {type: 'button', onClick: event => event.target.closest('dialog').close()}, label);

// confirm resolves to whether the answer was yes.
export async function confirm(question, label) {
  let yes = false;
  const dialog = openDialog({
    content: () => [h('p', question), bar(backButton(), h('button.red', label))],
    onSubmit() {
      yes = true;
      dialog.close();
    },
  });
  await dialog.closed;
  return yes;
}

// showOnce shows a secret, which nothing can read again.
export function showOnce(title, text, secret) {
  const select = event => event.target.select();
  return openDialog({
    title,
    content: () => [h('p', text), h('input', {readOnly: true, value: secret, 'aria-label': title, onFocus: select}), bar(backButton('Close'))],
    onSubmit() {},
  }).closed;
}
