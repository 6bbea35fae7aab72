// The page's address, which holds its name and its filters: #jobs?queue=mail&state=failed.

// search leaves out the values that are empty, and repeats a name for each item of a list.
export function search(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map(item => [name, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value !== undefined && value !== '')).toString();
}

export function href(page, values = {}) {
  const query = search(values);
  return query ? `#${page}?${query}` : `#${page}`;
}

export function current() {
  const [page, query] = location.hash.slice(1).split('?');
  return {page, values: Object.fromEntries(new URLSearchParams(query))};
}

// here is the current address with some values changed, at the start of its list.
export function here(changes) {
  const {page, values} = current();
  return href(page, {...values, after: undefined, after_incarnation: undefined, offset: undefined, ...changes});
}

// pick returns some of an object's values.
export const pick = (values, ...names) => Object.fromEntries(names.map(name => [name, values[name]]));
