// The line that says what an action is doing, and what came of it.

import {h} from './dom.js';
import {render} from './lib/preact.js';

const root = document.getElementById('toast');
let hiding;

function show(kind, ...content) {
  clearTimeout(hiding);
  render(h(`div.toast.${kind}`, ...content), root);
}

export const sayNothing = () => render(null, root);

export const sayBusy = (...content) => show('busy', ...content);

export function sayDone(...content) {
  show('done', ...content);
  hiding = setTimeout(sayNothing, 8000);
}

// A failure stays until it has been read.
export const sayFailed = text => show('failed', text, h('button', {type: 'button', onClick: sayNothing}, 'Dismiss'));
