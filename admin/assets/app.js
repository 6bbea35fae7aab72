// Shows the page that the address names, and keeps it current.

import {get, session} from './api.js';
import {card, empty, update} from './dom.js';
import {job, jobs} from './jobs.js';
import {nodes} from './nodes.js';
import {overview} from './overview.js';
import {schedules} from './schedules.js';
import {webhook, webhooks} from './webhooks.js';

const pages = new Map(Object.entries({overview, jobs, job, schedules, webhooks, webhook, nodes}));
const [main, outage, pulse] = ['main', '#outage', '#pulse'].map(selector => document.querySelector(selector));

let latest = 0, next, shown, updated;

async function refresh() {
  const turn = ++latest, address = location.hash;
  const [name, query] = (address.slice(1) || 'overview').split('?');
  clearTimeout(next);
  for (const a of document.querySelectorAll('nav a')) {
    a.ariaCurrent = a.hash === `#${name}` || a.hash === `#${name}s` ? 'page' : null;
  }
  const slow = setTimeout(() => turn === latest && fail('No answer yet', address), 4000);
  try {
    if (!session.node) Object.assign(session, await get('about'));
    const content = await (pages.get(name) ?? overview)(Object.fromEntries(new URLSearchParams(query)));
    if (turn === latest) show(content, address);
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === 404) show([card('', empty(error.message))], address);
    else fail(error.message, address);
  } finally {
    clearTimeout(slow);
    if (turn === latest && !document.hidden) next = setTimeout(refresh, 2000);
  }
}

function show(content, address) {
  update(main, content.flat().filter(Boolean));
  [shown, updated] = [address, new Date()];
  main.dataset.address = address;
  main.classList.remove('stale');
  outage.hidden = true;
  document.getElementById('mode').hidden = session.writes;
  pulse.textContent = `live from ${session.node}`;
}

// What is on the page stays, marked as stale, unless it is of another page.
function fail(reason, address) {
  if (shown !== address) update(main, []);
  main.classList.add('stale');
  outage.hidden = false;
  outage.textContent = `${reason}.${shown === address ? ` What you see is stale: it is from ${updated.toLocaleTimeString()}.` : ''} Trying again.`;
  pulse.textContent = 'not live';
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

document.getElementById('theme').onclick = () => {
  const dark = (document.documentElement.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches && 'dark')) === 'dark';
  setTheme(dark ? 'light' : 'dark');
  localStorage.setItem('tenure-theme', dark ? 'light' : 'dark');
};

for (const event of ['hashchange', 'written', 'visibilitychange']) addEventListener(event, refresh);
refresh();
setTheme(localStorage.getItem('tenure-theme'));
