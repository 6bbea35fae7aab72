// Makes a double click one click.
//
// An action can be answered, and the page drawn again, between the two clicks. The second would then repeat
// the action, undo it, or press whatever has taken its place. So after a button is pressed, another press of that
// button, or of any control at that spot, is dropped until the presses have stopped.

const quietTime = 600;
let last;

function spotOf(event, control) {
  if (event.detail > 0) return {x: event.clientX, y: event.clientY};
  const box = control.getBoundingClientRect(); // the keyboard pressed it
  return {x: box.x + box.width / 2, y: box.y + box.height / 2};
}

function covers(control, {x, y}) {
  const box = control.getBoundingClientRect();
  return box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
}

function dropRepeats(event) {
  const control = event.target.closest('button, a, input[type=checkbox], summary');
  if (!control || control.id === 'theme') return;
  const soon = last && event.timeStamp - last.time < quietTime;
  if (soon && (control === last.control || covers(control, last.spot))) {
    last.time = event.timeStamp;
    event.preventDefault();
    event.stopImmediatePropagation();
    return;
  }
  last = control.matches('button') ? {control, spot: spotOf(event, control), time: event.timeStamp} : undefined;
}

addEventListener('click', dropRepeats, {capture: true});
addEventListener('input', () => { last = undefined; }); // whoever types between two presses means both
