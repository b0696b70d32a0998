// A port of probes/segments.py and probes/typed_wheel.py for an exported page.
import { argmax, idsWhere, max, ranked, softmax, sum } from "./arrays.js";
import { wheelAfter, wheelWithoutText } from "./chain.js";
import { countSpins, draw, rngAfter } from "./draw.js";
import { isEnding, pieceLabel, promptIds } from "./model.js";
import { RULES } from "./rules.js";
import { rules } from "./stored.js";
import { counted } from "../views/format.js";

const LISTED_PIECES = 10;
const MAX_EXPONENT = 700; // Math.exp overflows a little above this.

// Answers the "wheel" request with the next token's distribution, and a sample from it.
export async function describeWheel({ prompt, written, settings, seed, spins = 0, round = 0, also = [] }, signal) {
  const { logits, probs, cutBy, moves } = await wheelAfter(promptIds(prompt), written, settings, seed, signal);
  const plain = softmax(logits);
  const counts = countSpins(probs, spins, seed + round);

  // Tokens are listed for a high logit or a high probability, since a penalty can make the two disagree.
  const byScore = ranked(logits);
  const largest = ranked(probs).slice(0, LISTED_PIECES).filter((id) => probs[id]);
  const chosen = new Set([...byScore.slice(0, LISTED_PIECES), ...largest, ...also]);
  const listed = byScore.filter((id) => chosen.has(id));
  const unlisted = idsWhere(logits, (_, id) => !chosen.has(id));
  const rim = [...listed, ...unlisted];

  const total = (values, ids) => sum(ids.map((id) => values[id]));
  const group = (ids) => ({ count: ids.length, plain_share: total(plain, ids), share: total(probs, ids) });
  const pick = (id, landing = 0.5) => ({
    id,
    piece: pieceLabel(id),
    plain_share: plain[id],
    pointer: total(probs, rim.slice(0, rim.indexOf(id))) + landing * probs[id],
    ends: isEnding(id),
  });

  const segment = (id) => ({
    ...pick(id),
    score: logits[id],
    share: probs[id],
    cut_by: cutBy[id],
    moved_by: Object.fromEntries(Object.entries(moves).map(([name, row]) => [name, row[id]]).filter(([, move]) => move)),
    spins: counts[id],
  });

  const tail = unlisted.filter((id) => probs[id] > 0);
  const cuts = [...rules.order, "greedy"].map((name) => [name, group(unlisted.filter((id) => cutBy[id] === name))]);
  const drawn = draw(probs, rngAfter(seed, written.length));
  return {
    segments: listed.map(segment),
    tail: { ...group(tail), spins: total(counts, tail) },
    cut_by: Object.fromEntries(cuts.filter(([, cut]) => cut.count)),
    draw: pick(drawn.id, drawn.landing),
    favourite: pick(argmax(probs)),
  };
}

// Answers the "softmax" request with the distribution of typed logits. The whole tail is one row.
export function typedWheel({ scores, shift = 0, tail = 0, tail_score = 0, settings = {}, seed = 0, spins = 0, round = 0 }) {
  const names = scores.map(([piece]) => piece);
  if (tail) names.push(counted(tail, "other"));
  const logits = new Float64Array(scores.length + tail).map((_, id) => (scores[id]?.[1] ?? tail_score) + shift);
  const byRow = (values) => Float64Array.from(names, (_, id) => (id < scores.length ? values[id] : sum(values.subarray(id))));
  const { probs, cutBy } = wheelWithoutText(logits, settings);
  const shares = byRow(probs);
  const kept = byRow(probs.map(Math.sign));
  const counts = countSpins(shares, spins, seed + round);
  const segments = names.map((piece, id) => ({
    piece,
    score: logits[id],
    share: shares[id],
    cut_by: kept[id] ? null : cutBy[id],
    pieces: id < scores.length ? 1 : tail,
    kept: kept[id],
    count: spins ? counts[id] : null,
    scaled: null,
    weight: null,
    uncut_share: null,
  }));
  if (settings.temperature === 0) return { segments, total: null, subtracted: 0 };

  const scaled = RULES.temperature(logits, settings.temperature ?? 1);
  const subtracted = Math.abs(max(scaled)) > MAX_EXPONENT ? max(scaled) : 0;
  const weights = byRow(scaled.map((x) => Math.exp(x - subtracted)));
  const total = sum(weights);
  segments.forEach((segment, id) => {
    segment.scaled = scaled[id];
    segment.weight = weights[id];
    segment.uncut_share = weights[id] / total;
  });
  return { segments, total, subtracted };
}
