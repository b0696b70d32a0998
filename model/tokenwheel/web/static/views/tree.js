// Draws all the answers to the prompt as a tree that forks where they differ.
import { html, redraw } from "./dom.js";
import { endOf, oneLine, pieceName, startOf } from "./format.js";
import { beginsWith, hasEnded } from "../state/work.js";

const PROMPT_LETTERS = 36;
const BRANCH_LETTERS = 110;
const DEEPEST_ACROSS = 3; // a tree with more levels is drawn downwards, to fit the page
const HINT = "Each answer to the prompt will appear here. Answers are joined for as long as they are the same.";

const depthOf = (branch) => 1 + Math.max(0, ...branch.branches.map(depthOf));

// Draws the tree in `shown.answer`, and highlights the path of `text`. Without `shown`, it draws a hint.
export function drawTree(box, shown, text, choose) {
  if (!shown) return redraw(box, html("p", { class: "quiet" }, HINT));
  let keys = 0;
  const root = shown.answer;
  const prompt = endOf(oneLine(shown.about.prompt), PROMPT_LETTERS);

  function item(branch, start) {
    const holdsText = text.length > start && branch.answers.some((answer) => beginsWith(answer, text));
    const onPath = branch === root || holdsText;
    const opening = branch === root ? prompt : "";
    const words = pieceName(opening + startOf(branch.text, BRANCH_LETTERS)) + (hasEnded(branch.shared) ? " ∎" : "");
    const attributes = { "data-key": keys++, "aria-current": onPath, onclick: () => choose(branch.answers.at(-1)) };
    const button = html("button", attributes, words || "(start)");
    const items = branch.branches.map((each) => item(each, start + branch.shared.length));
    return html("li", {}, button, items.length > 0 && html("ul", {}, items));
  }

  box.classList.toggle("deep", depthOf(root) > DEEPEST_ACROSS);
  redraw(box, html("ul", {}, item(root, 0)));
}
