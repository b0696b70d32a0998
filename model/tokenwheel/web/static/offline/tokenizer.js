// Byte-level BPE for an exported page. Bytes are held in strings, with one character for each byte.
import { stored } from "./stored.js";

// This is GPT-2's pattern for splitting text. It avoids \s, which in JavaScript is not quite Unicode's white space.
const SPLIT = /'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+/gu;

export const newDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
export const asArray = (bytes) => Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));

export const decode = (bytes) => newDecoder().decode(asArray(bytes));

export const { pieces } = stored;
export const bytesOf = (ids) => ids.map((id) => pieces[id]).join("");

const idOf = new Map(pieces.map((piece, id) => [piece, id]));
// The stored merges are [left id, right id, joined id], in the order in which they were learnt.
const merges = new Map(stored.merges.map(([left, right, id], rank) => [left * pieces.length + right, { id, rank }]));

// Returns a word's token ids. It keeps applying the earliest merge that fits, until none does.
function encodeWord(word) {
  const ids = Array.from(new TextEncoder().encode(word), (byte) => idOf.get(String.fromCharCode(byte)));
  for (;;) {
    let best = null;
    for (let at = 0; at + 1 < ids.length; at++) {
      const merge = merges.get(ids[at] * pieces.length + ids[at + 1]);
      if (merge && (!best || merge.rank < best.rank)) best = { ...merge, at };
    }
    if (!best) return ids;
    ids.splice(best.at, 2, best.id);
  }
}

export const encode = (text) => (text.match(SPLIT) ?? []).flatMap(encodeWord);
