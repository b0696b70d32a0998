// The list of the lesson's steps. A step asks for a guess, offers buttons that run an experiment,
// and says what happened. It is an object with these fields:
//
//   guesses, buttons     the labels of the possible guesses, and of the buttons
//   answeredBy           the indices of the buttons that reveal the answer; the first also judges the guess
//   terms                the `data-term` names of the definitions in index.html to show under the figure
//   restart()            optional: anything that "Start again" must do besides resetting `tried`
//   ask(tried, signal)   fetches the step's data from the backend
//   tell(found, tried)   takes that data, and returns what to show:
//
//     title, setup, question     the texts that are on screen from the start
//     right      the index of the right guess, or null if it is not known yet
//     moral      optional: the title to show once the answer is revealed
//     says       the text that says what the last button did
//     delay      optional: how many milliseconds to hide that text, while a wheel turns
//     figure()   returns the DOM nodes to show beside the text
//     watched    for a step without a figure: the id of the element to scroll into view
//     press(button)   optional: anything that a button must do besides updating `tried`
//
// `tried` is { button, presses, seed }: the index of the last button or null, how often each button
// was pressed, and the step's seed.
import { CAT_STEPS } from "./cat-steps.js";
import { MODEL_STEPS } from "./model-steps.js";

// Links hold a step's number, so a new step goes at the end of MODEL_STEPS. If it needs new figures
// from the model, add a function to PARTS in web/page/lesson.py.
export const STEPS = [...CAT_STEPS, ...MODEL_STEPS];
