// The portal, in which a customer manages its own webhooks. This lets the customer in, and keeps the page current.

import {current} from './address.js';
import {call, post} from './api.js';
import './clicks.js';
import {leaveDialog} from './dialog.js';
import {card, empty, entitle, heading, redraw as redrawIn} from './dom.js';
import {catalogue, endpoint, endpoints, event} from './portal-pages.js';
import {session} from './session.js';

const pages = new Map(Object.entries({endpoints, endpoint, event, catalogue}));
const writes = ['create', 'update', 'secret', 'rotate', 'test', 'resend', 'resend-failed', 'pause', 'resume', 'delete'];
const refreshEvery = 3000;
const linkStart = '#link=';

const main = document.querySelector('main');
const outage = document.getElementById('outage');

let shown = {};
let latestTurn = 0;
let nextRefresh;
let entering;

// The tab keeps the token, so that the page can be reloaded. A browser may deny a frame that, and the page then works until it is.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

function setToken(token) {
  session.headers = {Authorization: `Bearer ${token}`};
  withStorage(storage => storage.setItem('portal', token));
}

// enter first drops the token that the tab has, since the link may be another customer's.
async function enter(code) {
  setToken('');
  const {token} = await call('api/enter', {method: 'POST', headers: {Authorization: `Bearer ${code}`}, body: '{}'});
  setToken(token);
  history.replaceState(null, '', '#endpoints');
}

// inkFor is black or white, whichever stands out more on a colour.
function inkFor(colour) {
  const [red, green, blue] = colour.match(/\w\w/g).map(hex => (Number.parseInt(hex, 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? '#000' : '#fff';
}

function brand({product, colour}) {
  session.product = product;
  document.querySelector('.brand').textContent = product || 'Webhooks';
  document.querySelector('nav').hidden = false;
  if (colour) {
    document.body.style.setProperty('--brand', colour);
    document.body.style.setProperty('--on-brand', inkFor(colour));
  }
}

const redraw = () => redrawIn(main, shown.address, shown.draw?.() ?? []);

function show(draw) {
  const isOtherPage = shown.draw && shown.address !== location.hash;
  shown = {address: location.hash, draw};
  redraw();
  entitle(main, session.product);
  if (isOtherPage) main.querySelector('h1').focus();
  main.dataset.address = location.hash;
  outage.hidden = true;
}

function showError(error) {
  if (error.code === 'unauthenticated') {
    document.querySelector('nav').hidden = true;
    show(() => [heading('This link has been used, or has run out'), card('', empty('Go back to where you opened it, and open it again.'))]);
  } else if (['not_found', 'forbidden', 'invalid'].includes(error.code)) {
    show(() => [heading('Not found'), card('', empty('That does not exist, or is no longer kept.'))]);
  } else {
    outage.textContent = `This page may be out of date: ${error.message}. It keeps trying.`;
    outage.hidden = false;
  }
}

async function refresh() {
  const turn = ++latestTurn;
  let isOver = false;
  clearTimeout(nextRefresh);
  try {
    if (location.hash.startsWith(linkStart)) {
      entering ??= enter(location.hash.slice(linkStart.length)).finally(() => { entering = undefined; });
      await entering;
    }
    const {page, values} = current();
    const home = await post('home', {});
    Object.assign(session, {writes: home.writes, operations: home.writes ? writes : []});
    brand(home);
    const draw = await (pages.get(page) ?? endpoints)(home, values);
    if (turn === latestTurn) show(draw);
  } catch (error) {
    isOver = error.code === 'unauthenticated';
    if (turn === latestTurn) showError(error);
  }
  if (turn === latestTurn && !isOver && !document.hidden) nextRefresh = setTimeout(refresh, refreshEvery);
}

Object.assign(session, {redraw, refresh});
setToken(withStorage(storage => storage.getItem('portal')) ?? '');
addEventListener('hashchange', () => {
  leaveDialog();
  refresh();
});
addEventListener('visibilitychange', refresh);
refresh();
