// What the parts of the page share. app.js fills it in.

export const session = {
  node: '',
  writes: false,
  // The routes that the caller may use, and the headers of each request.
  operations: [],
  headers: {},
  // Who is asking, and whether they have a session to end.
  caller: undefined,
  signed_in: false,
  // redraw draws the page again from what it has read, and refresh reads it again first.
  redraw() {},
  async refresh() {},
  // What someone has typed or ticked at this address. Both are emptied when they go to another.
  drafts: new Map(),
  ticked: new Set(),
  // The queue that is shown if the address names none. No refresh may change it under someone's hands.
  guessedQueue: undefined,
  // Why the page that is being read lacks what is only in the archive, if it does.
  withoutArchive: undefined,
};

export const may = route => session.operations.includes(route);
