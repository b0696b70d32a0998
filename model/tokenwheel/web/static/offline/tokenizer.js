// Byte-level BPE for an exported page. Bytes are held in strings, one to a character.

// GPT-2's split. JavaScript's own \s is not quite Unicode's white space.
const SPLIT = /'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+/gu;

export const newDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
export const asArray = (bytes) => Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));

// Part of a character becomes U+FFFD.
export const decode = (bytes) => newDecoder().decode(asArray(bytes));

export class Tokenizer {
  // `merges` are [left id, right id, joined id], in order.
  constructor({ pieces, merges }) {
    this.pieces = pieces;
    this.idOf = new Map(pieces.map((piece, id) => [piece, id]));
    this.merges = new Map(merges.map(([left, right, id], rank) => [left * pieces.length + right, { id, rank }]));
  }

  bytesOf(ids) {
    return ids.map((id) => this.pieces[id]).join("");
  }

  encode(text) {
    return (text.match(SPLIT) ?? []).flatMap((word) => this.#encodeWord(word));
  }

  // Joins the pair that was learnt first, until none is left to join.
  #encodeWord(word) {
    const ids = Array.from(new TextEncoder().encode(word), (byte) => this.idOf.get(String.fromCharCode(byte)));
    for (;;) {
      let best = null;
      for (let at = 0; at + 1 < ids.length; at++) {
        const merge = this.merges.get(ids[at] * this.pieces.length + ids[at + 1]);
        if (merge && (!best || merge.rank < best.rank)) best = { ...merge, at };
      }
      if (!best) return ids;
      ids.splice(best.at, 2, best.id);
    }
  }
}
