// The model inside an exported page: protocol.py and decoding/windows.py.
import { logitsAt, readToken } from "./gpt.js";
import { description, stored } from "./stored.js";
import { asArray, bytesOf, decode, encode, newDecoder, pieces } from "./tokenizer.js";

const KEPT_POSITIONS = 3000;
const TURN_MILLISECONDS = 8;
const END_LABEL = "<end of text>";

const [END_OF_TEXT] = description.endings; // our models have no other
export const isEnding = (id) => id === END_OF_TEXT;

export function promptIds(prompt) {
  const ids = [...stored.opening, ...encode(prompt)];
  return ids.length ? ids : [END_OF_TEXT];
}

// A character that the last id leaves unfinished is left out.
export const textOf = (ids) => newDecoder().decode(asArray(bytesOf(ids)), { stream: true });

// Part of a character is shown as its bytes.
export function pieceLabel(id) {
  if (isEnding(id)) return END_LABEL;
  const character = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[^]/g;
  return pieces[id].replace(character, (bytes) => {
    const isPart = bytes.length === 1 && bytes >= "\x80";
    return isPart ? `\\x${bytes.charCodeAt(0).toString(16)}` : decode(bytes);
  });
}

// How many tokens the model leaves out of a text that has `length`.
export function windowStart(promptLength, length) {
  const { context } = description;
  const start = Math.max(0, promptLength - context);
  const stride = context + 1 - Math.max(1, Math.floor(context / 2));
  const overflow = Math.max(0, length - start - context);
  return start + Math.ceil(overflow / stride) * stride;
}

let turnBegan = 0;

// Lets the page draw, and a slider be answered, in the middle of long work.
export async function takeTurns(signal) {
  if (performance.now() - turnBegan < TURN_MILLISECONDS) return;
  const { port1, port2 } = new MessageChannel(); // a timer would wait 4 ms
  await new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
  port1.close();
  turnBegan = performance.now();
  signal?.throwIfAborted();
}

// Every text read so far, as a tree: id → { position, next }.
let firstTokens = new Map();
let count = 0;

// The network's position for each of these ids.
export async function positionsOf(ids, signal) {
  if (count > KEPT_POSITIONS + description.context) {
    firstTokens = new Map();
    count = 0;
  }
  const positions = [];
  let known = firstTokens;
  for (const id of ids) {
    if (!known.has(id)) await takeTurns(signal);
    if (!known.has(id)) { // unless another question has read it meanwhile
      known.set(id, { position: readToken(positions, id), next: new Map() });
      count += 1;
    }
    positions.push(known.get(id).position);
    known = known.get(id).next;
  }
  return positions;
}

export async function logitsAfter(ids, signal) {
  const positions = await positionsOf(ids, signal);
  return logitsAt(positions.at(-1));
}

// The logits that generation sees after this prompt and these written ids.
export function nextLogits(prompt, written, signal) {
  const ids = [...prompt, ...written];
  return logitsAfter(ids.slice(windowStart(prompt.length, ids.length)), signal);
}
