// Shows the page that the address names, and keeps it current.
//
// A page is a function that reads what the address's values ask for, and returns a function that draws that.

import {audit, keys} from './access.js';
import {current, here, href} from './address.js';
import {get} from './api.js';
import {batch, batches} from './batches.js';
import {calendar, calendars} from './calendars.js';
import './clicks.js';
import {cluster} from './cluster.js';
import {leaveDialog} from './dialog.js';
import {card, empty, entitle, h, heading, redraw as redrawIn} from './dom.js';
import {job} from './job.js';
import {jobs, runs} from './jobs.js';
import {render} from './lib/preact.js';
import {PastTheEnd} from './lists.js';
import {node, nodes} from './nodes.js';
import {outbox} from './outbox.js';
import {overview} from './overview.js';
import {firstPlace, markPlace} from './places.js';
import {schedule, schedules} from './schedules.js';
import {search} from './search.js';
import {may, session} from './session.js';
import {signIn, signOut} from './signin.js';
import {tenants} from './tenants.js';
import {event, topic, topics} from './topics.js';
import {webhook} from './webhook.js';
import {webhooks} from './webhooks.js';

const pages = new Map(Object.entries({
  overview, jobs, runs, job, batches, batch, tenants, schedules, schedule, calendars, calendar, webhooks, webhook, topics, topic, event,
  outbox, nodes, node, cluster, keys, audit, search,
}));
const refreshEvery = 2000;
const slowAfter = 4000;

const main = document.querySelector('main');
const outage = document.getElementById('outage');
const pulse = document.getElementById('pulse');
const signOutButton = document.getElementById('sign-out');
const searchForm = document.getElementById('search');

// What is on the page: its address, the record that it is about, how to draw it, and when it was read.
let shown = {};
let latestTurn = 0;
let nextRefresh;
let arriving = false; // at a new address, which opens at its top

// identity tells pages apart that must share no control, though they look alike.
const identity = ({page, values}) => JSON.stringify([page, values.queue, values.topic, values.name, values.id, values.incarnation]);

async function refresh() {
  const turn = ++latestTurn;
  const address = location.hash;
  const {page, values} = current();
  const isLatest = () => turn === latestTurn;
  clearTimeout(nextRefresh);
  const slow = setTimeout(() => isLatest() && showOutage(new Error('no answer has come yet'), address), slowAfter);
  try {
    Object.assign(session, await get('about')); // each time, since the node or the caller's role can change
    session.withoutArchive = undefined;
    const draw = await (pages.get(page) ?? pages.get(firstPlace()))(values);
    if (isLatest()) show(draw, address);
  } catch (error) {
    const askForKey = error.code === 'unauthenticated' && await signIn(values);
    if (askForKey) Object.assign(session, {node: '', signed_in: false, operations: []});
    if (isLatest()) askForKey ? show(askForKey, address) : showError(error, address);
  } finally {
    clearTimeout(slow);
    if (isLatest() && !document.hidden) nextRefresh = setTimeout(refresh, refreshEvery);
  }
}

const redraw = () => redrawIn(main, shown.identity, shown.draw?.() ?? []);

function show(draw, address) {
  const isOtherPage = shown.identity !== undefined && shown.identity !== identity(current());
  shown = {address, identity: identity(current()), draw, time: new Date()};
  markPlace({...current(), page: current().page || firstPlace()});
  redraw();
  entitle(main, 'Tenure');
  searchForm.hidden = !may('search');
  if (arriving) scrollTo(0, 0);
  if (isOtherPage) main.querySelector('h1')?.focus();
  arriving = false;
  main.dataset.address = address;
  main.classList.remove('stale');
  outage.hidden = true;
  if (session.withoutArchive) showNotice('The archive is not answering, so this page lacks what has left etcd.', session.withoutArchive);
  document.getElementById('mode').hidden = session.writes || !session.node;
  pulse.textContent = session.node && `live from ${session.node}`;
  signOutButton.hidden = !session.signed_in;
  signOutButton.textContent = `Sign out ${session.caller?.name}`;
}

function showError(error, address) {
  if (error instanceof PastTheEnd) {
    location.replace(here());
  } else if (error.code === 'forbidden' && session.node) {
    show(() => [heading('Not allowed'), card('', empty(error.message))], address);
  } else if (error.code === 'not_found' || error.code === 'invalid') {
    show(() => [heading(error.code === 'not_found' ? 'Not found' : 'This address is wrong'), card('', empty(error.message))], address);
  } else {
    showOutage(error, address);
  }
}

// What is on the page stays, marked as stale, unless it is of another address.
function showOutage(error, address) {
  if (shown.address !== address) {
    shown = {identity: 'none', draw: () => [heading('Waiting for an answer')]};
    redraw();
  }
  const cause = [401, 403].includes(error.status) ? 'Tenure does not let you in just now' : 'Tenure is not answering just now';
  const effect = shown.time ? `what you see is stale, from ${shown.time.toLocaleTimeString()}` : 'this page is empty';
  showNotice(`${cause}, so ${effect}.`, error.message);
  main.classList.add('stale');
  pulse.textContent = 'not live';
}

function showNotice(summary, why) {
  render(h('details', h('summary', summary), h('p', `${why}. The page keeps trying.`)), outage);
  outage.hidden = false;
}

function arrive() {
  const {page, values} = current();
  session.drafts.clear();
  session.ticked.clear();
  session.guessedQueue = undefined;
  leaveDialog();
  searchForm.elements.search.value = page === 'search' ? values.search ?? '' : '';
  arriving = true;
  refresh();
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

document.getElementById('theme').onclick = () => {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const theme = (document.documentElement.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
  setTheme(theme);
  localStorage.setItem('tenure-theme', theme);
};

signOutButton.onclick = signOut;

searchForm.onsubmit = submission => {
  submission.preventDefault();
  const text = searchForm.elements.search.value.trim();
  if (text) location.hash = href('search', {search: text});
};

Object.assign(session, {redraw, refresh});
addEventListener('hashchange', arrive);
addEventListener('visibilitychange', refresh);
arrive();
setTheme(localStorage.getItem('tenure-theme'));
