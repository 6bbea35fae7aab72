// Verifying a webhook's call, as Standard Webhooks lays down, and Tenure's own headers with it.

import { createHmac, createPublicKey, timingSafeEqual, verify } from "node:crypto";
import { decode, encode } from "./json.js";

/** A call is not from the sender, or is too old. Answer it with 401. */
export class BadSignature extends Error {
  override name = "BadSignature";
}

/** One event of a call whose signature holds. Its id is the same for every attempt. The optional members are those that Tenure adds. */
export interface Delivery {
  id: string;
  /** An event that is not JSON has no data. */
  data: unknown;
  payload: Uint8Array;
  type?: string;
  topic?: string;
  webhook?: string;
  orderingKey?: string;
  number?: number;
  token?: number;
}

type HeaderSource = Iterable<[string, string]> | Record<string, string | string[] | undefined>;
type Check = (text: Buffer, signature: string, isOfHeaders: boolean) => boolean;

const FACTS = ["tenure-event-type", "tenure-event-number", "tenure-token", "tenure-webhook", "tenure-topic"];
const MAX_SIGNATURES = 8;

function checkOf(secret: string): Check {
  const encoded = secret.trim().replace(/^wh(sec|pk)_/, "");
  if (!/^[A-Za-z0-9+/]{2,}=*$/.test(encoded)) {
    throw new TypeError("a secret must be whsec_ and base64, or for ed25519 the public key, which starts with whpk_");
  }
  const raw = Buffer.from(encoded, "base64");
  return secret.startsWith("whpk_") ? publicCheck(raw) : sharedCheck(raw);
}

function sharedCheck(raw: Buffer): Check {
  return (text, signature, isOfHeaders) => {
    const key = isOfHeaders ? createHmac("sha256", raw).update("tenure headers").digest() : raw;
    const wanted = Buffer.from(`v1,${createHmac("sha256", key).update(text).digest("base64")}`);
    const given = Buffer.from(signature);
    return given.length === wanted.length && timingSafeEqual(given, wanted);
  };
}

function publicCheck(raw: Buffer): Check {
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x: raw.toString("base64url") } });
  return (text, signature, isOfHeaders) => {
    const signed = Buffer.concat([Buffer.from(isOfHeaders ? "tenure headers\n" : ""), text]);
    return signature.startsWith("v1a,") && verify(null, signed, key, Buffer.from(signature.slice(4), "base64"));
  };
}

/**
 * Returns the events of a call, of which there is one unless the webhook sends many at a time. Throws BadSignature.
 *
 * Pass the body as it came, and both secrets during a rotation.
 */
export function verifyWebhook(
  secrets: string | string[],
  headers: HeaderSource,
  body: Uint8Array | string,
  toleranceSeconds = 300,
): Delivery[] {
  const checks = [secrets].flat().map(checkOf);
  const entries = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
  const found = new Map(entries.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));
  const payload = Buffer.from(body);
  const id = found.get("webhook-id");
  const sent = found.get("webhook-timestamp");
  if (!id || !(Math.abs(Date.now() / 1000 - Number(sent)) <= toleranceSeconds)) {
    throw new BadSignature("webhook-id or webhook-timestamp is missing, or the time is too far from now");
  }
  const demand = (header: string, content: Buffer, complaint: string) => {
    const text = Buffer.concat([Buffer.from(`${id}.${sent}.`), content]);
    const signatures = (found.get(header) ?? "").split(" ", MAX_SIGNATURES);
    if (!checks.some((check) => signatures.some((signature) => check(text, signature, header !== "webhook-signature")))) {
      throw new BadSignature(complaint);
    }
  };

  demand("webhook-signature", payload, "no signature matches");
  if (!found.has("tenure-signature")) {
    return [{ id, payload, data: dataOf(payload) }];
  }
  const facts = FACTS.map((name) => found.get(name) ?? "");
  demand("tenure-signature", Buffer.from(facts.join("\n")), "the Tenure headers do not match their signature");
  const key = found.has("tenure-ordering-key-signature") ? found.get("tenure-ordering-key") : undefined;
  if (key) {
    demand("tenure-ordering-key-signature", Buffer.from([...facts, key].join("\n")), "the ordering key does not match its signature");
  }
  const [type, number, token, webhook = "", topic = ""] = facts;
  const call: Delivery = {
    id,
    payload,
    data: dataOf(payload),
    type,
    topic: decodeURIComponent(topic),
    webhook: decodeURIComponent(webhook),
    orderingKey: key && decodeURIComponent(key),
    number: Number(number),
    token: Number(token),
  };
  return type === "*" ? unpack(call) : [call];
}

function dataOf(payload: Buffer): unknown {
  try {
    return decode(payload.toString());
  } catch {
    return undefined;
  }
}

interface Envelope {
  events: { id: string; type: string; number: number; ordering_key?: string; data?: unknown; data_base64?: string }[];
}

function unpack(call: Delivery): Delivery[] {
  return (call.data as Envelope).events.map(({ id, type, number, ordering_key, data, data_base64 }) => {
    const payload = data_base64 === undefined ? Buffer.from(encode(data)) : Buffer.from(data_base64, "base64");
    return { ...call, id, type, number, orderingKey: ordering_key, payload, data: dataOf(payload) };
  });
}
