// A port of decoding/draw.py for an exported page. It samples a token from a distribution.
import { sum } from "./arrays.js";
import { Random } from "./random.js";

const SECTION = 128;
const DRAWS_A_SPIN = 2;

// Picks an index with a probability in proportion to `sizes`, given a random `pointer` from 0 to 1.
// `landing` says how far into that index's interval the pointer fell, from 0 to 1.
function land(sizes, pointer) {
  const place = pointer * sum(sizes);
  let end = 0;
  for (let index = 0; index < sizes.length; index++) {
    end += sizes[index];
    if (end > place) return { index, landing: 1 - (end - place) / sizes[index] };
  }
  throw new Error("the wheel is empty");
}

// Samples a token. One random number picks a block of ids, and a second picks an id within it.
export function draw(probs, rng) {
  const section = (index) => probs.subarray(index * SECTION, (index + 1) * SECTION);
  const sizes = Array.from({ length: Math.ceil(probs.length / SECTION) }, (_, index) => sum(section(index)));
  const first = land(sizes, rng.random());
  const second = land(section(first.index), rng.random());
  return { id: first.index * SECTION + second.index, landing: second.landing };
}

// Returns the random generator for `seed` as it is after sampling `spins` tokens.
export function rngAfter(seed, spins) {
  const rng = new Random(seed);
  for (let drawn = 0; drawn < DRAWS_A_SPIN * spins; drawn++) rng.random();
  return rng;
}

export function countSpins(probs, spins, seed) {
  const rng = new Random(seed);
  const counts = new Array(probs.length).fill(0);
  for (let spin = 0; spin < spins; spin++) counts[draw(probs, rng).id] += 1;
  return counts;
}
