// Draws a distribution as a prize wheel, and animates its spin. Angles are fractions of a full turn.
import { svg } from "./dom.js";
import { percent, startOf } from "./format.js";

const COLOURS = ["#56b4e9", "#f0b429", "#4cc9a0", "#f08c6c", "#b8a1f0", "#e3d96b", "#f29bc4", "#8fd3e0", "#a9d273", "#d9b38c", "#e08fe0"];
export const TAIL_COLOUR = "#b9bec9";
export const colourOf = (rank) => COLOURS[rank % COLOURS.length];
const RADIUS = 100;
const HUB = 11;
const LABEL_REACH = 91; // just short of the pointer's tip
const LABEL_LETTERS = 11;
const SMALLEST_DRAWN = 0.00001; // Chromium can draw a thinner slice as the whole disc
const SMALLEST_LABELLED = 0.016;

export const prefersReducedMotion = () => matchMedia("(prefers-reduced-motion: reduce)").matches;
export const newWheel = () => svg("svg", { class: "wheel", viewBox: "-104 -112 208 216", role: "img", "aria-label": "The wheel" });

const rim = (turn) => `${RADIUS * Math.sin(2 * Math.PI * turn)} ${-RADIUS * Math.cos(2 * Math.PI * turn)}`;

function sector(from, share, colour) {
  if (share > 1 - SMALLEST_DRAWN) return svg("circle", { r: RADIUS, fill: colour });
  const arc = `A${RADIUS} ${RADIUS} 0 ${share > 0.5 ? 1 : 0} 1 ${rim(from + share)}`;
  return svg("path", { d: `M0 0L${rim(from)}${arc}Z`, fill: colour });
}

function label(middle, { name, share }, format) {
  const words = `${startOf(name, LABEL_LETTERS)} ${format(share)}`;
  const size = Math.min(11, 4.5 + 75 * share, 115 / words.length);
  return upright(svg("text", { "font-size": size, "data-middle": middle }, words), 0);
}

// Positions a label for the wheel stopped at `place`. One on the left half is flipped, to read left to right.
function upright(text, place) {
  const middle = Number(text.dataset.middle);
  const left = (middle - place + 1) % 1 > 0.5;
  text.setAttribute("x", left ? -LABEL_REACH : LABEL_REACH);
  text.setAttribute("text-anchor", left ? "start" : "end");
  text.setAttribute("transform", `rotate(${360 * middle + (left ? 90 : -90)})`);
  return text;
}

// Draws the wheel in the SVG element `picture`. `parts` are { name, share, colour }, clockwise from the pointer.
export function drawWheel(picture, parts, format = percent) {
  const sectors = [];
  const labels = [];
  let turn = 0;
  for (const part of parts.filter((each) => each.share > SMALLEST_DRAWN)) {
    sectors.push(sector(turn, part.share, part.colour));
    if (part.share >= SMALLEST_LABELLED) labels.push(label(turn + part.share / 2, part, format));
    turn += part.share;
  }
  picture.replaceChildren(
    svg("circle", { r: RADIUS - 1, class: "empty" }),
    svg("g", { class: "disc" }, sectors, labels),
    svg("circle", { r: HUB, class: "hub" }),
    svg("path", { d: "M-7 -110H7L0 -92Z", class: "pointer" }),
  );
}

// Turns the wheel until the pointer is at the angle `place`, taking `turning` milliseconds.
export function turnTo(picture, place, { turning, turns }) {
  const disc = picture.querySelector(".disc");
  const end = `rotate(${360 * (turns + 1 - place)}deg)`;
  disc.style.transform = end;
  for (const text of disc.querySelectorAll("text")) upright(text, place);
  if (!turning) return;
  const motion = { duration: turning, easing: "cubic-bezier(.15, .65, .2, 1)" };
  disc.animate({ transform: ["rotate(0deg)", end] }, motion);
}
