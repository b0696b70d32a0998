// Starts the page. After every change, it asks what the state needs and shows what is known.
import { connectAddress, followState, openAddress, reopen } from "./state/address.js";
import { showAttention } from "./views/attention-view.js";
import { SLOW, describeModel, onRestart } from "./backend.js";
import { connectControls, showControls } from "./views/controls.js";
import { byId, setText } from "./views/dom.js";
import { counted } from "./views/format.js";
import { connectLesson, showLesson } from "./lesson/view.js";
import { Question, questions } from "./state/question.js";
import { connectRace, showRace } from "./views/race-view.js";
import { connectSoftmax, showSoftmax } from "./views/softmax-view.js";
import { change, scene, state, watch } from "./state/store.js";
import { connectWheel, showWheel } from "./views/wheel-view.js";

const SCENES = {
  lesson: [showLesson],
  "lesson-wheel": [showWheel, showLesson],
  wheel: [showWheel],
  attention: [showWheel, showAttention],
  race: [showRace],
  softmax: [showSoftmax],
};

const description = new Question(() => (state.model ? null : "model"), (_, signal) => describeModel(signal));

function start(model) {
  openAddress(model);
  connectAddress();
  connectControls();
  connectLesson();
  connectWheel();
  connectRace();
  connectSoftmax();
  for (const part of document.querySelectorAll("header, main")) part.hidden = false;
  byId("starting").remove();
}

function adopt(model) {
  const sameControls = JSON.stringify(model.controls) === JSON.stringify(state.model.controls);
  if (!sameControls) location.reload(); // someone has added a sampler
  else if (model.vocabulary === state.model.vocabulary) change({ model });
  else reopen(model);
}

function showProblem() {
  const problem = questions.find((question) => question.problem)?.problem;
  const slow = questions.some((question) => question.slow);
  const message = problem?.message ?? (slow ? SLOW : state.notice ?? "");
  setText(byId("problem"), message);
  byId("problem").hidden = !message;
}

function showModel() {
  const { name, parameters, pieces } = state.model;
  setText(byId("model"), [name, counted(parameters, "parameter"), counted(pieces, "piece")].join(" · "));
}

function update() {
  if (description.current) start(description.current.answer);
  if (state.model) {
    for (const question of questions) question.update();
    showModel();
    showControls();
    for (const show of SCENES[scene()]) show();
    followState();
  } else {
    description.update();
  }
  showProblem();
}

onRestart(adopt);
watch(update);
update();
