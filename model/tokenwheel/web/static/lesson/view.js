// The lesson: ten steps, each with a guess, a row of buttons to find out with, and what happened.
//
// A step is { ask, tell }. `ask(tried, signal)` finds its figures out, and `tell(found, tried)` gives:
//
//   title, setup, question, guesses, buttons     what is on screen from the start
//   answeredBy   the button that answers the question
//   right        the right guess, and `moral` the title, once that button has been pressed
//   says         what the last button did; `delay` holds it back while a wheel turns
//   figure       the function that makes the nodes beside the words
//   watched      the id of the card to look at instead, if there is no figure
//   press        what a button does, if it does more than change `tried`
//
// `tried` is { button, presses, seed }: the last button or null, and how often each was pressed.
import { CAT_STEPS } from "./cat-steps.js";
import { MODEL_STEPS } from "./model-steps.js";
import { Question } from "../state/question.js";
import { LESSON_STEPS, UNTRIED, change, state } from "../state/store.js";
import { act } from "../state/tasks.js";
import { chooseView } from "../views/controls.js";
import { allow, byId, html, markStale, onPress, redraw, setText, whenChanged } from "../views/dom.js";

const STEPS = [...CAT_STEPS, ...MODEL_STEPS];

function aboutStep() {
  const { view, step, button, presses, seed } = state;
  return view === "lesson" ? { step, button, presses, seed } : null;
}

const found = new Question(aboutStep, (about, signal) => STEPS[about.step - 1].ask(about, signal));

function goTo(step) {
  if (step > LESSON_STEPS) chooseView("wheel");
  else act(`step ${step}`, { step, ...UNTRIED, spins: 0 });
  scrollTo(0, 0);
}

function press(told, button) {
  const presses = told.buttons.map((_, index) => (state.presses[index] ?? 0) + (index === button ? 1 : 0));
  change({ button, presses });
  told.press?.(button);
}

const stepButton = (_, index) => html("button", { "aria-label": `Step ${index + 1}`, onclick: () => goTo(index + 1) }, index + 1);
byId("step-numbers").append(...STEPS.map(stepButton));
onPress("step-back", () => goTo(state.step - 1));
onPress("step-next", () => goTo(state.step + 1));

const tell = ({ about, answer }) => STEPS[about.step - 1].tell(answer, about);

const showChoices = whenChanged((shown, guess, right) => {
  const told = tell(shown);
  const guesses = told.guesses.map((words, index) =>
    html("button", {
      class: index === right ? "right" : "",
      "data-key": index,
      "aria-pressed": index === guess,
      "aria-description": index === right ? "the right answer" : undefined,
      onclick: () => right === null && change({ guess: index }),
    }, words));
  redraw(byId("guesses"), guesses);
  const untried = told.buttons.findIndex((_, index) => !shown.about.presses[index]);
  const buttons = told.buttons.map((words, index) =>
    html("button", {
      class: index === untried ? "main" : "",
      "data-key": index,
      "aria-current": index === shown.about.button,
      onclick: () => press(told, index),
    }, words));
  redraw(byId("step-buttons"), buttons);
});

const showFigure = whenChanged((shown) => {
  const { figure, delay } = tell(shown);
  if (figure) redraw(byId("step-figure"), figure());
  if (delay) byId("step-says").animate({ opacity: [0, 0] }, delay);
});

// On a phone the figure may be below the question, so each result brings it into sight.
const showResult = whenChanged((result, watched) => {
  setText(byId("step-says"), result);
  if (result) byId(watched).scrollIntoView({ block: "nearest" });
});

function showStep(shown) {
  const told = tell(shown);
  const { step, button, presses } = shown.about;
  const right = presses[told.answeredBy] ? told.right ?? null : null;
  const judged = button === told.answeredBy && right !== null && state.guess !== null && told.says;
  const verdict = state.guess === right ? "You guessed it. " : "Not what you guessed. ";
  setText(byId("step-title"), `${step}. ${(right !== null && told.moral) || told.title}`);
  setText(byId("step-setup"), told.setup);
  setText(byId("step-question"), `Guess: ${told.question}`);
  showChoices(shown, state.guess, right);
  showFigure(shown);
  showResult(button === null ? "" : (judged ? verdict : "") + told.says, told.watched ?? "step-figure");
}

export function showLesson() {
  if (found.shown) showStep(found.shown);
  const otherStep = found.shown?.about.step !== state.step;
  for (const id of ["asking", "step-figure", "trying"]) {
    markStale(byId(id), !found.current);
    byId(id).inert = otherStep;
  }
  [...byId("step-numbers").children].forEach((number, index) => number.setAttribute("aria-current", index + 1 === state.step));
  allow("step-back", state.step > 1);
  setText(byId("step-next"), state.step < LESSON_STEPS ? "Next" : "Explore");
}
