// JSON that loses nothing. A whole number that a number cannot hold is a bigint, both ways.

import { randomUUID } from "node:crypto";

const MAY_BE_UNSAFE = /9\d{15}|\d{17}/;
const NUMBER_OR_QUOTE = /"|-?\d[\d.eE+-]*/g;

// It marks the strings that stand for a bigint. No text has it by chance, and it never leaves the process.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/** Throws a TypeError for what JSON.stringify would silently change. */
export function encode(value: unknown): string {
  let hasBigint = false;
  const text = JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === "bigint") {
      hasBigint = true;
      return MARK + item;
    }
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new TypeError(`JSON cannot hold ${item}`);
    }
    if (item instanceof Map || item instanceof Set || item instanceof Promise) {
      throw new TypeError(`JSON cannot hold a ${item.constructor.name}`);
    }
    return item;
  });
  return hasBigint ? text.replace(MARKED, "$1") : text;
}

export function decode<T>(text: string): T {
  if (!MAY_BE_UNSAFE.test(text)) {
    return JSON.parse(text);
  }
  return JSON.parse(markUnsafe(text), (_key, item: unknown) =>
    typeof item === "string" && item.startsWith(MARK) ? BigInt(item.slice(MARK.length)) : item,
  );
}

// Node.js 20 does not show a reviver the digits of a number, so they are put in a string first.
function markUnsafe(text: string): string {
  const tokens = new RegExp(NUMBER_OR_QUOTE);
  let marked = "";
  let copied = 0;
  for (let found = tokens.exec(text); found; found = tokens.exec(text)) {
    const [token] = found;
    if (token === '"') {
      tokens.lastIndex = endOfString(text, tokens.lastIndex);
    } else if (/^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))) {
      marked += `${text.slice(copied, found.index)}"${MARK}${token}"`;
      copied = tokens.lastIndex;
    }
  }
  return marked + text.slice(copied);
}

function endOfString(text: string, start: number): number {
  let at = start;
  while (at < text.length && text[at] !== '"') {
    at += text[at] === "\\" ? 2 : 1;
  }
  return at + 1;
}
