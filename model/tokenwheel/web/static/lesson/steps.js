// The lesson's steps. Each has a guess, a row of buttons to find out with, and what happened.
//
//   guesses, buttons     their labels
//   answeredBy           the buttons that show the answer; the first also says it in words
//   terms                the words and signs that index.html explains under the figure
//   restart()            what "Start again" does, if it does more than forget `tried`
//   ask(tried, signal)   finds the step's figures out
//   tell(found, tried)   gives the rest:
//
//   title, setup, question     what is on screen from the start
//   right        the right guess, if it is known, and `moral` the title, once the question is answered
//   says         what the last button did; `delay` holds it back while a wheel turns
//   figure       the function that makes the nodes beside the words
//   watched      the id of the card to look at instead, if there is no figure
//   press        what a button does, if it does more than change `tried`
//
// `tried` is { button, presses, seed }: the last button or null, and how often each was pressed.
import { CAT_STEPS } from "./cat-steps.js";
import { MODEL_STEPS } from "./model-steps.js";

// Links hold a step's number, so a new step goes at the end.
export const STEPS = [...CAT_STEPS, ...MODEL_STEPS];
