import {actionsColumn, pauseOrResume} from './actions.js';
import {here, pick} from './address.js';
import {get, post} from './api.js';
import {badge, bar, card, count, dim, empty, heading, link, span, table} from './dom.js';
import {nameField, tenantFields} from './fields.js';
import {formButton, settingsOf} from './forms.js';
import {chooser, filterBox, listed, pager, queueChoice, tabs} from './lists.js';
import {limitsOf} from './overview.js';

const orders = [['backlog', 'Largest backlog first'], ['wait', 'Longest wait first'], ['name', 'By name']];

export async function tenants(values) {
  const {queue, menu} = await queueChoice(values);
  const sort = values.sort ?? 'backlog';
  const page = await listed('tenants/list', {...pick(values, 'search', 'state', 'offset'), queue, sort});
  const nothing = values.search || values.state ? ['No tenant matches these filters.'] : ['No tenant of this queue has settings or unfinished jobs.', 'tenure jobs enqueue KIND --tenant NAME'];
  return () => [
    bar(heading('Tenants'), menu(), chooser('Order', sort, orders, order => here({sort: order})), filterBox('Name'), addButton(queue)),
    tabs('state', ['active', 'paused', 'full']),
    card('', page.items.length === 0 ? empty(...nothing) : tenantTable(page.items)),
    pager(page),
  ];
}

const percent = share => share > 0 && share < 0.01 ? 'under 1%' : `${Math.round(100 * share)}%`;

const oldestWait = t => t.ready_since ? span(Math.max(Date.now() - new Date(t.ready_since), 0) / 1000) : dim('–');

const tenantTable = items => table(items, t => t.name, [
  ['Tenant', t => link(t.name, 'jobs', {queue: t.queue, tenant: t.name}), 'name'],
  ['State', t => [badge(t.paused ? 'paused' : 'active'), t.full && badge('full'), t.corrupt && badge('corrupt', t.corrupt)]],
  ['Backlog', t => count(t.backlog), 'number'],
  ['Ready', t => count(t.ready), 'number'],
  ['Running', t => count(t.running), 'number'],
  ['Oldest wait', oldestWait, 'number'],
  ['Share', t => percent(t.share), 'number'],
  ['Limits', t => limitsOf(t) || dim('the queue’s')],
  actionsColumn(buttons),
]);

async function saveLimits(queue, name, settings, was) {
  await post('tenants/update', {queue, name, ...settings, was});
  return `Tenant ${name}: limits saved.`;
}

function buttons(t) {
  const {queue, name} = t;
  const subject = `Tenant ${name}`;
  const save = settings => saveLimits(queue, name, settings, settingsOf(t, tenantFields));
  return [formButton('Limits', subject, 'tenants/update', {fields: tenantFields, record: t, save}), pauseOrResume(subject, 'tenants/', {queue, name}, t.paused)];
}

// The tenant may have settings already. Those that are not entered stay.
function addButton(queue) {
  const save = async ({name, ...settings}) => {
    const was = settingsOf(await get('tenants/settings', {queue, name}), tenantFields);
    return saveLimits(queue, name, {...was, ...settings}, was);
  };
  return formButton('Limit another tenant', `Queue ${queue}`, 'tenants/update', {fields: [nameField, ...tenantFields], save});
}
