// JSON that loses nothing. A whole number that a number cannot hold is a bigint, both ways.

import { randomUUID } from "node:crypto";

const MAY_BE_UNSAFE = /9\d{15}|\d{17}/;
const NUMBER_OR_QUOTE = /"|-?\d[\d.eE+-]*/g;

// It marks the strings that stand for a number. No text has it by chance, and it never leaves the process.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?[\\d.e+]+)"`, "g");

/** Throws a TypeError for what JSON.stringify would silently change. */
export function encode(value: unknown): string {
  let hasMarks = false;
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    // A number that is past the safe ones gets an exponent, so that it comes back as a number.
    if (typeof item === "bigint" || (typeof item === "number" && Number.isInteger(item) && !Number.isSafeInteger(item))) {
      hasMarks = true;
      return MARK + (typeof item === "bigint" ? item : item.toExponential());
    }
    if (typeof item === "number" && !Number.isFinite(item)) {
      throw new TypeError(`JSON cannot hold ${item}`);
    }
    if (item === null && this[key] instanceof Date) {
      throw new TypeError("JSON cannot hold an invalid Date");
    }
    if (typeof item === "object" && item !== null && isOpaque(item)) {
      throw new TypeError(`JSON cannot hold a ${item.constructor.name}`);
    }
    return item;
  });
  return hasMarks ? text.replace(MARKED, "$1") : text;
}

const OPAQUE = [Map, Set, Promise, Error, RegExp, ArrayBuffer];

function isOpaque(item: object): boolean {
  return item.constructor !== Object && (ArrayBuffer.isView(item) || OPAQUE.some((type) => item instanceof type));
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
