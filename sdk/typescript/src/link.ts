// The thread that holds a worker's WebSocket.
//
// It goes on sending heartbeats while a handler blocks the event loop, and stops with the whole process. It passes lines on in both
// directions without reading them, and it ends with the connection.

import { text } from "node:stream/consumers";
import { parentPort, workerData } from "node:worker_threads";
import WebSocket from "ws";
import type * as api from "./api.js";
import type { Order } from "./protocol.js";

export interface Settings {
  url: string;
  headers: Record<string, string>;
  hello: string;
}

const CONNECT_MS = 10_000;
const PIECE_BYTES = 64 << 10;
const MAX_UNSENT_BYTES = 1 << 30;
const BEATS_PER_PATIENCE = 4;
const NEWLINE = 10;

const settings: Settings = workerData;
const socket = new WebSocket(settings.url, { headers: settings.headers, perMessageDeflate: false });
let silence = awaitSilence(CONNECT_MS);
let isWelcomed = false;
let partial: Buffer[] = [];

function end(error: api.Error): never {
  parentPort?.postMessage(JSON.stringify({ type: "refused", error }));
  process.exit(); // this thread alone
}

function unavailable(why: string): never {
  end({ code: "unavailable", error: why });
}

function awaitSilence(patience: number): NodeJS.Timeout {
  return setTimeout(() => unavailable("the node has fallen silent"), patience);
}

function send(lines: string): void {
  const bytes = Buffer.from(lines);
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    socket.send(bytes.subarray(at, at + PIECE_BYTES));
  }
  if (socket.bufferedAmount > MAX_UNSENT_BYTES) {
    unavailable("the handlers send more than the node takes: await their writes");
  }
}

function beginBeats(first: Order): void {
  isWelcomed = true;
  if (first.type === "welcome") {
    const patience = first.terms.patience_ms * 0.9; // so that handlers end before their jobs move on
    clearTimeout(silence);
    silence = awaitSilence(patience);
    setInterval(() => socket.send(Buffer.alloc(0)), patience / BEATS_PER_PATIENCE);
  }
}

socket.on("open", () => send(settings.hello));
socket.on("message", (piece: Buffer) => {
  silence.refresh();
  const last = piece.lastIndexOf(NEWLINE);
  if (last >= 0) {
    const lines = Buffer.concat([...partial, piece.subarray(0, last)]).toString();
    partial = [];
    if (!isWelcomed) {
      beginBeats(JSON.parse(lines.split("\n", 1)[0] as string));
    }
    parentPort?.postMessage(lines);
  }
  if (last + 1 < piece.length) {
    partial.push(piece.subarray(last + 1));
  }
});
socket.on("unexpected-response", async (_request, response) => {
  if (response.headers["content-type"] === "application/json") {
    const refusal = JSON.parse(await text(response));
    if (refusal.code) {
      end(refusal);
    }
  }
  unavailable(`the server has answered with status ${response.statusCode}`);
});
socket.on("error", (error) => unavailable(error.message || String(error)));
socket.on("close", () => unavailable("the connection has ended"));
parentPort?.on("message", send);
