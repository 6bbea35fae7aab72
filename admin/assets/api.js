// Talking to the API.

import {search} from './address.js';
import {session} from './session.js';

const patienceSeconds = 30;

// A number in a job's arguments may have more digits than JavaScript keeps, and must be shown and saved as it is.
function exact(_, value, parsed) {
  const changed = typeof value === 'number' && parsed?.source !== undefined && parsed.source !== String(value);
  return changed ? JSON.rawJSON(parsed.source) : value;
}

export const parseJSON = text => JSON.parse(text, exact);

// An error has the answer's status and code, or neither if there was no answer.
export async function call(path, options) {
  // A page whose address has a password in it may not fetch relative to that.
  const url = new URL(path, location.origin + location.pathname);
  let response, text;
  try {
    response = await fetch(url, {signal: AbortSignal.timeout(patienceSeconds * 1000), ...options});
    text = await response.text();
  } catch (error) {
    throw new Error(error.name === 'TimeoutError' ? `no answer came within ${patienceSeconds} seconds` : 'the connection has failed');
  }
  const status = response.status;
  if (!response.headers.get('Content-Type')?.startsWith('application/json')) {
    throw Object.assign(new Error(`the answer was a ${status}, from something in between: you may need to sign in again`), {status});
  }
  const body = parseJSON(text);
  if (!response.ok) throw Object.assign(new Error(body.error), {status, code: body.code, field: body.field, unknown: body.unknown});
  return body;
}

const routesThatDoWithoutArchive = ['jobs/list', 'jobs/counts', 'jobs/dead-letters', 'webhooks/log', 'search'];

// While the archive cannot be read, a list shows what etcd has, and the page says so.
export const get = (route, values = {}) => call(`api/${route}?${search(values)}`).catch(error => {
  if (error.code !== 'no_archive' || !routesThatDoWithoutArchive.includes(route)) throw error;
  session.withoutArchive = error.message;
  return call(`api/${route}?${search({...values, skip_archive: true})}`);
});

export const post = (route, body) => call(`api/${route}`, {
  method: 'POST',
  headers: {...session.headers, 'Content-Type': 'application/json'},
  body: JSON.stringify(body),
});

// refusal is an error for something that has not been sent. field names the input that is at fault.
export const refusal = (message, field) => Object.assign(new Error(message), {certain: true, field});

// newId lets a write be sent again after a lost answer, without being done twice.
export function newId() {
  const random = [...crypto.getRandomValues(new Uint32Array(3))].map(n => n.toString(16).padStart(8, '0'));
  return [Date.now().toString(16), ...random].join('-');
}
