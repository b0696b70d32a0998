// Shows a step of the lesson. steps.js says what a step is.
import { STEPS } from "./steps.js";
import { Question } from "../state/question.js";
import { UNTRIED, change, state, triedIn } from "../state/store.js";
import { act } from "../state/tasks.js";
import { chooseView } from "../views/controls.js";
import { allow, byId, html, markStale, onPress, redraw, setText, whenChanged } from "../views/dom.js";

function aboutStep() {
  const { button, presses, seed } = triedIn(state.step);
  return state.view === "lesson" ? { step: state.step, button, presses, seed } : null;
}

const found = new Question(aboutStep, (about, signal) => STEPS[about.step - 1].ask(about, signal));

let arriving = false; // This is true until the keyboard focus has moved to a new step's title.

function goTo(step) {
  arriving = step <= STEPS.length;
  if (arriving) act("step", { step, spins: 0 });
  else chooseView("wheel");
  scrollTo(0, 0);
}

const record = (step, values) => change({ tried: { ...state.tried, [step]: { ...triedIn(step), ...values } } });

// Records a press of a step's button. The step keeps the seed from its first press, so that its result
// does not change when the page takes a new seed.
function press(step, content, button) {
  const before = triedIn(step);
  const presses = STEPS[step - 1].buttons.map((_, index) => (before.presses[index] ?? 0) + (index === button ? 1 : 0));
  record(step, { button, presses, seed: before.seed ?? state.seed });
  content.press?.(button);
}

function startAgain(step) {
  record(step, UNTRIED);
  STEPS[step - 1].restart?.();
}

const stepButton = (_, index) => html("button", { "aria-label": `Step ${index + 1}`, onclick: () => goTo(index + 1) }, index + 1);
byId("step-numbers").append(...STEPS.map(stepButton));
onPress("step-back", () => goTo(state.step - 1));
onPress("step-next", () => goTo(state.step + 1));

const tell = ({ about, answer }) => STEPS[about.step - 1].tell(answer, about);

const showChoices = whenChanged((shown, guess, right) => {
  const content = tell(shown);
  const { step, button, presses } = shown.about;
  const guesses = STEPS[step - 1].guesses.map((words, index) =>
    html("button", {
      class: index === right ? "right" : "",
      "data-key": index,
      "aria-pressed": index === guess,
      "aria-description": index === right ? "the right answer" : undefined,
      onclick: () => right === null && record(step, { guess: index }),
    }, words));
  const visibility = button === null ? "hidden" : "visible"; // A hidden button still takes up its space.
  const restart = html("button", { class: "restart", "data-key": "restart", style: { visibility }, onclick: () => startAgain(step) }, "Start again");
  redraw(byId("guesses"), guesses, restart);
  const untried = STEPS[step - 1].buttons.findIndex((_, index) => !presses[index]);
  const buttons = STEPS[step - 1].buttons.map((words, index) =>
    html("button", {
      class: index === untried ? "main" : "",
      "data-key": index,
      "aria-current": index === button,
      onclick: () => press(step, content, index),
    }, words));
  redraw(byId("step-buttons"), buttons);
});

const showFigure = whenChanged((shown) => {
  const { figure, delay } = tell(shown);
  if (figure) redraw(byId("step-figure"), figure());
  if (delay) byId("step-says").animate({ opacity: [0, 0] }, delay);
});

// Shows a result's text, and scrolls to the figure, which on a phone may be off screen.
const showResult = whenChanged((result, watched) => {
  setText(byId("step-says"), result);
  if (result) byId(watched).scrollIntoView({ block: "nearest" });
});

function showStep(shown) {
  const content = tell(shown);
  const { step, button, presses } = shown.about;
  const { answeredBy, terms } = STEPS[step - 1];
  const { guess } = triedIn(step);
  const right = answeredBy.some((index) => presses[index]) ? content.right ?? null : null;
  const judged = button === answeredBy[0] && right !== null && guess !== null && content.says;
  const verdict = guess === right ? "You guessed right. " : "That is not what you guessed. ";
  setText(byId("step-title"), `${step}. ${(right !== null && content.moral) || content.title}`);
  setText(byId("step-setup"), content.setup);
  setText(byId("step-question"), `Guess: ${content.question}`);
  for (const term of byId("terms").children) term.hidden = !terms.includes(term.dataset.term);
  showChoices(shown, guess, right);
  showFigure(shown);
  showResult(button === null ? "" : (judged ? verdict : "") + content.says, content.watched ?? "step-figure");
}

export function showLesson() {
  if (found.shown) showStep(found.shown);
  const otherStep = found.shown?.about.step !== state.step;
  for (const id of ["asking", "step-figure", "trying"]) {
    markStale(byId(id), !found.current);
    byId(id).inert = otherStep;
  }
  if (arriving && !otherStep) {
    arriving = false;
    byId("step-title").focus({ preventScroll: true });
  }
  [...byId("step-numbers").children].forEach((number, index) => number.setAttribute("aria-current", index + 1 === state.step));
  allow("step-back", state.step > 1);
  setText(byId("step-next"), state.step < STEPS.length ? "Next" : "Explore");
}
