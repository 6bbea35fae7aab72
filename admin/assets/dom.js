// Building and updating the page. Every string becomes a text node or an attribute;
// nothing is ever parsed as HTML.

const svgTags = new Set(['svg', 'path', 'line', 'text']);

// h('td.number', {title}, ...children). Properties named on... are handlers.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith('on')) node[name] = value;
      else if (value !== undefined && value !== false) node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

// update makes parent's children look like fresh, and keeps the nodes that it can, so
// that focus, selection and half-typed text outlive a refresh.
export function update(parent, fresh) {
  fresh.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) return parent.append(next);
    if (old.nodeName !== next.nodeName) return old.replaceWith(next);
    if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== next.data) old.data = next.data;
      return;
    }
    const typed = next.nodeName === 'INPUT' && old.getAttribute('value') === next.getAttribute('value');
    const value = next.value;
    for (const {name} of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
    for (const {name, value} of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    old.onclick = next.onclick;
    old.onchange = next.onchange;
    update(old, [...next.childNodes]);
    if (next.matches('input, select') && !typed && old.value !== value) old.value = value;
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

const present = values => Object.entries(values).filter(([, value]) => value !== undefined && value !== '');

export const search = values => new URLSearchParams(present(values)).toString();

export const href = (page, values = {}) => `#${page}${search(values) && '?'}${search(values)}`;

export const link = (text, page, values) => h('a', {href: href(page, values), title: text}, text);

export const count = n => (n ?? 0).toLocaleString('en');

export function when(time) {
  if (!time || time.startsWith('0001')) return h('span.dim', '–');
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([size]) => Math.abs(seconds) >= 1.5 * size) ?? [1, 's'];
  const n = Math.round(Math.abs(seconds) / size);
  return h('time', {datetime: time, title: time}, n === 0 ? 'now' : seconds > 0 ? `in ${n}${unit}` : `${n}${unit} ago`);
}

const colours = {
  succeeded: 'green', active: 'green', running: 'blue',
  ready: 'amber', paused: 'amber', stale: 'amber', failing: 'amber', leaderless: 'amber', 'no worker': 'amber', stalled: 'amber', warning: 'amber',
  failed: 'red', corrupt: 'red', disabled: 'red', full: 'red', blocked: 'red', problem: 'red',
};

export const badge = (state, title) => state && h(`span.badge.${colours[state] ?? 'dim'}`, {title}, state);

// stale marks a status that describes an earlier generation than its spec's.
export const stale = ({status, generation, corrupt}) =>
  !status.fresh && !corrupt && badge('stale', `This status is of generation ${status.generation}; the spec is at ${generation}.`);

export const card = (title, ...children) => h('section', title && h('h2', title), children);

export const empty = (text, command) => h('p.empty', text, command && h('code', command));

// A column is [heading, cell, class].
export function table(rows, columns) {
  return h('table',
    h('thead', h('tr', columns.map(([heading, , kind = '']) => h(`th.${kind}`, {scope: 'col'}, heading)))),
    h('tbody', rows.map(row => h('tr', columns.map(([, cell, kind = '']) => h(`td.${kind}`, cell(row)))))));
}

export const facts = pairs => h('dl', pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h('dt', name), h('dd', value)]));

const deeperThan = (value, depth) => value instanceof Object && (depth === 0 || Object.values(value).some(member => deeperThan(member, depth - 1)));

// Indenting a deeply nested value would multiply its size.
export const json = (title, value) => value !== undefined && card(title, h('pre', JSON.stringify(value, null, deeperThan(value, 32) ? 0 : 2)));

// A filter is a text box for one value of the page's address.
export function filter(label, page, values, name) {
  const onchange = event => { location.hash = href(page, {...values, after: undefined, offset: undefined, [name]: event.target.value}); };
  return h('input', {type: 'search', placeholder: label, 'aria-label': label, value: values[name] ?? '', onchange});
}

export function pager(page, values, {items, more}) {
  const offset = Number(values.offset ?? 0);
  return (offset > 0 || more) && h('div.bar',
    offset > 0 && h('a.tab', {href: href(page, {...values, offset: undefined})}, 'First page'),
    more && h('a.tab', {href: href(page, {...values, offset: offset + items.length})}, 'Next page'));
}
