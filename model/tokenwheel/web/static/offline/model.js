// Runs the model inside an exported page. It is a port of parts of protocol.py and decoding/windows.py.
import { logitsAt, readToken } from "./gpt.js";
import { description, stored } from "./stored.js";
import { asArray, bytesOf, decode, encode, newDecoder, pieces } from "./tokenizer.js";

const KEPT_POSITIONS = 3000;
const TURN_MILLISECONDS = 8;
const END_LABEL = "<end of text>";

const [END_OF_TEXT] = description.endings; // Our own models have only one.
export const isEnding = (id) => id === END_OF_TEXT;

export function promptIds(prompt) {
  const ids = [...stored.opening, ...encode(prompt)];
  return ids.length ? ids : [END_OF_TEXT];
}

// Returns the text of the ids. If the last id leaves a character incomplete, that is left out.
export const textOf = (ids) => newDecoder().decode(asArray(bytesOf(ids)), { stream: true });

// Returns a token's label. Bytes that are not a whole character are written as escapes, such as \xe6.
export function pieceLabel(id) {
  if (isEnding(id)) return END_LABEL;
  const character = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[^]/g;
  return pieces[id].replace(character, (bytes) => {
    const isPart = bytes.length === 1 && bytes >= "\x80";
    return isPart ? `\\x${bytes.charCodeAt(0).toString(16)}` : decode(bytes);
  });
}

// Returns the index of the first token in the context window, for a text of `length` tokens.
// Once the text outgrows the context, the window moves on by about half its size at a time.
export function windowStart(promptLength, length) {
  const { context } = description;
  const start = Math.max(0, promptLength - context);
  const stride = context + 1 - Math.max(1, Math.floor(context / 2));
  const overflow = Math.max(0, length - start - context);
  return start + Math.ceil(overflow / stride) * stride;
}

let turnBegan = 0;

// Pauses long work every few milliseconds, so that the browser can draw and handle input.
// It throws if `signal` has been aborted in the meantime.
export async function yieldToBrowser(signal) {
  if (performance.now() - turnBegan < TURN_MILLISECONDS) return;
  const { port1, port2 } = new MessageChannel(); // setTimeout would wait at least 4 ms.
  await new Promise((resolve) => {
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
  port1.close();
  turnBegan = performance.now();
  signal?.throwIfAborted();
}

// A prefix tree of all the texts processed so far. Each level maps a token id to { position, next }.
let firstTokens = new Map();
let count = 0;

// Returns the network's state (a position, see gpt.js) for each id, reusing any cached prefix.
export async function positionsOf(ids, signal) {
  if (count > KEPT_POSITIONS + description.context) {
    firstTokens = new Map();
    count = 0;
  }
  const positions = [];
  let known = firstTokens;
  for (const id of ids) {
    if (!known.has(id)) await yieldToBrowser(signal);
    if (!known.has(id)) { // Another request may have added it during the pause.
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

// Returns the next token's logits, from the same context window as generation in Python uses.
export function nextLogits(prompt, written, signal) {
  const ids = [...prompt, ...written];
  return logitsAfter(ids.slice(windowStart(prompt.length, ids.length)), signal);
}
