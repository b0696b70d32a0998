// Starts the page. After every change of the state, it requests any missing data and redraws.
import { connectAddress, followState } from "./state/address.js";
import { showAttention } from "./views/attention-view.js";
import { SLOW, describeModel } from "./backend.js";
import { addSliders, showControls } from "./views/controls.js";
import { byId, setText } from "./views/dom.js";
import { counted } from "./views/format.js";
import { showLesson } from "./lesson/view.js";
import { Question, questions } from "./state/question.js";
import { showRace } from "./views/race-view.js";
import { showSoftmax } from "./views/softmax-view.js";
import { scene, state, watch } from "./state/store.js";
import { showWheel } from "./views/wheel-view.js";

// The functions that draw each value of scene().
const SCENES = {
  lesson: [showLesson],
  "lesson-wheel": [showWheel, showLesson],
  wheel: [showWheel],
  attention: [showWheel, showAttention],
  race: [showRace],
  softmax: [showSoftmax],
};

const description = new Question(() => (state.model ? null : "model"), describeModel);

function start(model) {
  connectAddress(model);
  addSliders(model.controls);
  setText(byId("model"), [model.name, counted(model.parameters, "parameter"), counted(model.pieces, "piece")].join(" · "));
  for (const part of document.querySelectorAll("header, main")) part.hidden = false;
  byId("starting").remove();
}

function showProblem() {
  const problem = questions.find((question) => question.problem)?.problem;
  const slow = questions.some((question) => question.slow);
  const message = problem?.message ?? (slow ? SLOW : state.notice ?? "");
  setText(byId("problem"), message);
  byId("problem").hidden = !message;
}

function update() {
  if (description.current) start(description.current.answer);
  if (state.model) {
    for (const question of questions) question.update();
    showControls();
    for (const show of SCENES[scene()]) show();
    followState();
  } else {
    description.update();
  }
  showProblem();
}

watch(update);
update();
