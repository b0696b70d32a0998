// A port of Python's random.Random, the Mersenne Twister, so that a seed gives the same text as on the server.

const WORDS = 624;
const OFFSET = 397;
const TWIST = 0x9908b0df;
const TOP_BIT = 0x80000000;

const scrambled = (word, factor) => Math.imul(word ^ (word >>> 30), factor);

export class Random {
  #words = new Uint32Array(WORDS);
  #next = 0;

  // `seed` is a whole number below 2⁵³.
  constructor(seed) {
    const high = Math.floor(seed / 2 ** 32);
    const key = high ? [seed % 2 ** 32, high] : [seed];
    const words = this.#words;
    words[0] = 19650218;
    for (let at = 1; at < WORDS; at++) words[at] = scrambled(words[at - 1], 1812433253) + at;

    let at = 1;
    function stir(factor, addend) {
      words[at] = (words[at] ^ scrambled(words[at - 1], factor)) + addend;
      at += 1;
      if (at < WORDS) return;
      words[0] = words[WORDS - 1];
      at = 1;
    }
    for (let round = 0; round < WORDS; round++) stir(1664525, key[round % key.length] + (round % key.length));
    for (let round = 1; round < WORDS; round++) stir(1566083941, -at);
    words[0] = TOP_BIT;
  }

  #word() {
    const words = this.#words;
    const at = this.#next;
    this.#next = (at + 1) % WORDS;
    const joined = (words[at] & TOP_BIT) | (words[this.#next] & ~TOP_BIT);
    words[at] = words[(at + OFFSET) % WORDS] ^ (joined >>> 1) ^ (joined & 1 ? TWIST : 0);

    let word = words[at];
    word ^= word >>> 11;
    word ^= (word << 7) & 0x9d2c5680;
    word ^= (word << 15) & 0xefc60000;
    word ^= word >>> 18;
    return word >>> 0;
  }

  // Returns a number that is at least 0 and below 1, with 53 random bits.
  random() {
    const high = this.#word() >>> 5;
    const low = this.#word() >>> 6;
    return (high * 2 ** 26 + low) / 2 ** 53;
  }
}
