// The links at the top. Each leads back to its list as that was left, in the queue that was last looked at.

import {href} from './address.js';
import {may, session} from './session.js';

const links = [...document.querySelectorAll('nav a')];
const listsOfOneQueue = ['jobs', 'runs', 'batches', 'tenants', 'calendars'];
const filters = new Map();
let queue;

const pagesOf = a => a.dataset.pages.split(' ');

// isOpen says whether the caller's role and scope let it read a list.
function isOpen(a) {
  const [page] = pagesOf(a);
  const {queues, topics, tenant} = session.caller ?? {};
  const isOutOfScope = (listsOfOneQueue.includes(page) && topics && !queues) || (page === 'calendars' && tenant);
  return may(a.dataset.route) && !isOutOfScope;
}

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
    a.hidden = !isOpen(a);
    a.ariaCurrent = pagesOf(a).includes(page) ? 'page' : null;
  }
}

// firstPlace is the first list that the caller may read.
export const firstPlace = () => links.find(isOpen)?.dataset.pages.split(' ')[0] ?? 'overview';
