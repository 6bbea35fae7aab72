// Signing in and out.

import {call} from './api.js';
import {bar, card, h, heading} from './dom.js';
import {session} from './session.js';
import {sayFailed} from './toast.js';

// Why a link or the provider has sent the browser back, by the code in the address.
const failures = new Map(Object.entries({
  unauthenticated: 'That sign-in has been used, or has run out.',
  forbidden: 'None of your groups has a role here.',
  unavailable: 'The sign-in has failed. The server’s log says why.',
  busy: 'There have been too many sign-ins. Try again in a moment.',
}));

let refusal = '';

function startAnew() {
  refusal = '';
  return session.refresh();
}

async function onSubmit(event) {
  event.preventDefault();
  const key = event.target.elements.key.value.trim();
  try {
    if (!/^[ -~]+$/.test(key)) throw new Error('that is not a key');
    await call('sign-in/key', {method: 'POST', headers: {Authorization: `Bearer ${key}`}});
    await startAnew();
  } catch (error) {
    refusal = error.message;
    session.redraw();
  }
}

// signIn is the page for someone who has no session. It returns nothing if signing in is not up to this dashboard.
export async function signIn(values) {
  const ways = await call('sign-in/ways').catch(() => undefined);
  return ways && (() => [
    heading('Sign in'),
    card('', h('form.sign-in', {onSubmit},
      ways.oidc && h('p', h('a', {href: 'sign-in/oidc'}, 'Sign in with your organisation’s account')),
      h('label', 'API key', h('input', {name: 'key', type: 'password', required: true, autocomplete: 'current-password'})),
      h('p.dim', 'On the server’s machine, ', h('code', 'tenure keys print'), ' shows its first key.'),
      h('p.red', {role: 'alert'}, refusal || failures.get(values.failed)),
      bar(h('button.primary', 'Sign in')))),
  ]);
}

export async function signOut() {
  try {
    await call('sign-out', {method: 'POST'});
    await startAnew();
  } catch (error) {
    sayFailed(`You are still signed in: ${error.message}`);
  }
}
