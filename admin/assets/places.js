// The links at the top. Each leads back to its list as that was left, in the queue that was last looked at.

import {href} from './address.js';
import {may} from './session.js';

const links = [...document.querySelectorAll('nav a')];
const listsOfOneQueue = ['jobs', 'runs', 'batches', 'tenants', 'calendars'];
const filters = new Map();
let queue;

const pagesOf = a => a.dataset.pages.split(' ');

// listAt is the address of a list, with the filters that it had.
export function listAt(page) {
  return href(page, {...filters.get(page), ...listsOfOneQueue.includes(page) && {queue}});
}

// markPlace takes in the page that is shown.
export function markPlace({page, values}) {
  queue = values.queue ?? queue;
  const {after, after_incarnation, offset, ...kept} = values;
  filters.set(page, kept);
  for (const a of links) {
    a.href = listAt(pagesOf(a)[0]);
    a.hidden = !may(a.dataset.route);
    a.ariaCurrent = pagesOf(a).includes(page) ? 'page' : null;
  }
}

// firstPlace is the first list that the caller may read.
export const firstPlace = () => links.find(a => may(a.dataset.route))?.dataset.pages.split(' ')[0] ?? 'overview';
