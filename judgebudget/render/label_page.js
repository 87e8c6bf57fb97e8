"use strict";
// Users' texts reach the page only through textContent, so they stay text.
const byId = (id) => document.getElementById(id);
const { id, criteria, screens, rater } = JSON.parse(byId("content").textContent);
const HEADINGS = { prompt_text: "Question", context: "Context", reference_answer: "Reference answer" };
const CANNOT_TELL = "cannot tell";
const STORE = `judgebudget-${id}`;

// A step is one question about one answer.
const steps = screens.flatMap((answers, screen) =>
  answers.flatMap((answer, side) =>
    criteria.map((criterion) => ({ screen, side, answer, criterion, key: `${answer.answer_code}/${criterion.name}` })),
  ),
);
let state = { rater, at: 0, scores: {}, notes: {}, showsContext: true };
let canStore = true;
let drawnScreen = null;

// A download tells two people who give no name apart by this.
let browser = `b${Math.random().toString(36).slice(2, 10)}`;
try {
  browser = localStorage.getItem("judgebudget-browser") ?? browser;
  localStorage.setItem("judgebudget-browser", browser);
} catch {
  canStore = false;
}

function load() {
  try {
    state = JSON.parse(localStorage.getItem(STORE)) ?? state;
  } catch {
    canStore = false;
  }
}

// Each change starts from what is stored, so that a second tab loses nothing.
function change(edit) {
  const at = state.at;
  if (canStore) load();
  state.at = at;
  edit();
  try {
    localStorage.setItem(STORE, JSON.stringify(state));
  } catch {
    canStore = false;
  }
  update();
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addText(parent, name, text) {
  if (name === "prompt_text") {
    add(parent, "h2", { textContent: HEADINGS[name] });
  } else {
    parent = add(parent, "details", { className: name, open: name !== "context" || state.showsContext });
    const summary = add(parent, "summary", { textContent: `${HEADINGS[name]} ` });
    if (name === "context") add(summary, "kbd", { textContent: "x" });
  }
  add(parent, "div", { className: name === "prompt_text" ? "text asked" : "text", textContent: text });
}

function addQuestion(parent, step, index) {
  const { criterion } = step;
  const question = add(parent, "div", { className: "question", id: `step-${index}`, textContent: criterion.question });
  const choices = add(question, "div", { className: "choices" });
  if (!criterion.options.length) {
    const [min, max] = criterion.ends ?? ["", ""];
    const field = add(choices, "input", { type: "number", step: "any", min, max, placeholder: "number, Enter" });
    field.ariaLabel = criterion.question;
    field.value = state.scores[step.key] === CANNOT_TELL ? "" : (state.scores[step.key] ?? "");
    field.onfocus = () => state.at === index || change(() => (state.at = index));
    field.oninput = () =>
      change(() => (state.scores[step.key] = (field.validity.valid && field.value) || undefined));
  }
  for (const { value, words, keys } of [...criterion.options, { value: CANNOT_TELL, words: "Cannot tell", keys: "c" }]) {
    const button = add(choices, "button", { value, onclick: () => score(index, value) });
    const isGrade = /^\d/.test(value);
    button.append(isGrade ? "" : `${words} `);
    if (isGrade && keys !== value) button.append(`${value} `);
    add(button, "kbd", { textContent: keys });
    button.append(isGrade && words ? ` ${words}` : "");
  }
}

function draw(screen) {
  const answers = screens[screen];
  const [shared, cards] = [byId("shared"), byId("answers")];
  shared.replaceChildren();
  cards.replaceChildren();
  const textOf = (answer, name) => answer[name] || (name === "prompt_text" ? answer.prompt : "");
  const isShared = (name) => answers.every((answer) => textOf(answer, name) === textOf(answers[0], name));
  for (const name of Object.keys(HEADINGS).filter(isShared)) {
    if (textOf(answers[0], name)) addText(shared, name, textOf(answers[0], name));
  }
  answers.forEach((answer, side) => {
    const card = add(cards, "article");
    for (const name of Object.keys(HEADINGS)) {
      if (!isShared(name) && textOf(answer, name)) addText(card, name, textOf(answer, name));
    }
    add(card, "h2", { textContent: answers.length > 1 ? `Answer ${"AB"[side]}` : "Answer" });
    add(card, "div", { className: "text", textContent: answer.text || "(The answer is empty.)" });
    const controls = add(card, "div", { className: "controls" });
    steps.forEach((step, index) => step.answer === answer && addQuestion(controls, step, index));
    const note = add(controls, "input", { className: "note", dir: "auto", placeholder: "A note, if you like (n)" });
    note.value = state.notes[answer.answer_code] ?? "";
    note.oninput = () => change(() => (state.notes[answer.answer_code] = note.value));
  });
  // In a long conversation, the question is its last turn.
  document.querySelectorAll(".asked").forEach((box) => (box.scrollTop = box.scrollHeight));
  drawnScreen = screen;
  window.scrollTo(0, 0);
}

function update() {
  const { screen, side } = steps[state.at];
  if (screen !== drawnScreen) draw(screen);
  document.querySelectorAll("article").forEach((card, n) => card.classList.toggle("active", n === side));
  for (const question of document.querySelectorAll(".question")) {
    const index = Number(question.id.slice("step-".length));
    question.classList.toggle("active", index === state.at);
    for (const button of question.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", state.scores[steps[index].key] === button.value);
    }
  }
  const done = steps.filter((step) => state.scores[step.key]).length;
  byId("count").textContent = `Screen ${screen + 1} of ${screens.length} · ${done} of ${steps.length} done`;
  Object.assign(byId("progress"), { value: done, max: steps.length });
  const notices = [
    canStore ? "" : "This browser cannot keep your work, so download it before you leave.",
    done === steps.length ? "All done, thank you. Download your labels (d), and send the file back." : "",
  ];
  byId("notice").textContent = notices.join(" ").trim();
  byId("notice").hidden = !byId("notice").textContent;
}

function focusOnStep() {
  document.activeElement?.blur();
  document.querySelector(".question.active input")?.focus({ preventScroll: true });
}

function goTo(index) {
  const before = steps[state.at];
  change(() => (state.at = Math.max(0, Math.min(index, steps.length - 1))));
  const now = steps[state.at];
  const card = document.querySelector("article.active");
  const isBelowTheOther = card.offsetTop !== document.querySelector("article").offsetTop;
  if (now.screen === before.screen && now.side !== before.side && isBelowTheOther) card.scrollIntoView();
  focusOnStep();
}

// After the last question comes the first that was skipped, or else the word that all is done.
function goOnFrom(index) {
  const skipped = steps.findIndex((step) => !state.scores[step.key]);
  goTo(index === steps.length - 1 && skipped >= 0 ? skipped : index + 1);
  if (skipped < 0 && index === steps.length - 1) window.scrollTo(0, 0);
}

function score(index, value) {
  change(() => (state.scores[steps[index].key] = value));
  const field = document.querySelector(`#step-${index} input`);
  if (field) field.value = "";
  goOnFrom(index);
}

// An apostrophe keeps a text from being a spreadsheet's formula, and is taken off again in reading.
const asText = (text) => (/^'*(\s*[=+\-@]|[\t\r])/.test(text) ? `'${text}` : text);

function download() {
  if (canStore) change(() => {});
  const now = new Date().toISOString();
  const rows = steps
    .filter((step) => state.scores[step.key] || state.notes[step.answer.answer_code])
    .map(({ answer, criterion, key }) => ({
      prompt: asText(answer.prompt),
      judge: "human",
      rater: asText(state.rater.trim()),
      criterion: asText(criterion.name),
      score: state.scores[key] === CANNOT_TELL ? "" : (state.scores[key] ?? ""),
      score_scale: criterion.scale,
      reason: asText(state.notes[answer.answer_code] || (state.scores[key] === CANNOT_TELL ? CANNOT_TELL : "")),
      chance: answer.chance ?? "",
      answer_code: answer.answer_code,
      text_code: answer.text_code ?? "",
      page: `p${id}`,
      browser_id: browser,
      downloaded_at: now,
    }));
  const optional = ["rater", "criterion", "reason", "chance"].filter((name) => rows.some((row) => row[name] !== ""));
  const columns = ["prompt", "judge", "score", "score_scale", ...optional, "answer_code"];
  columns.push("text_code", "page", "browser_id", "downloaded_at");
  const lines = [columns, ...rows.map((row) => columns.map((name) => `"${String(row[name]).replaceAll('"', '""')}"`))];
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join(",")}\r\n`)], { type: "text/csv" });
  const name = ["labels", state.rater.replace(/[^\p{L}\p{N}]+/gu, ""), id.slice(0, 6)].filter(Boolean).join("-");
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `${name}.csv` }).click();
}

const ACTIONS = {
  ArrowLeft: () => goTo(state.at - 1),
  ArrowRight: () => goTo(state.at + 1),
  c: () => score(state.at, CANNOT_TELL),
  n: () => document.querySelector("article.active .note").focus(),
  y: () => byId("rater").focus(),
  d: download,
  r: () => (byId("rubric").open = !byId("rubric").open),
  x: () => {
    change(() => (state.showsContext = !state.showsContext));
    document.querySelectorAll(".context").forEach((details) => (details.open = state.showsContext));
  },
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  const lower = key.length === 1 ? key.toLowerCase() : key;
  const option = steps[state.at].criterion.options.find(({ keys }) => keys === lower);
  let action = option ? () => score(state.at, option.value) : ACTIONS[lower];
  if (target.type === "number" && key === "Enter") {
    action = () => target.reportValidity() && goOnFrom(state.at);
  } else if (target.type === "text") {
    action = key === "Enter" || key === "Escape" ? focusOnStep : null;
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key that is held down must not label answers unread.
};

load();
const rubrics = new Map();
for (const { name, rubric } of criteria.filter((criterion) => criterion.rubric)) {
  rubrics.set(rubric, [...(rubrics.get(rubric) ?? []), name]);
}
byId("rubric").hidden = !rubrics.size;
byId("rubric").lastChild.textContent = [...rubrics]
  .map(([rubric, names]) => (criteria.length > 1 ? `${names.join(", ")}:\n${rubric}` : rubric))
  .join("\n\n");
byId("rater").value = state.rater;
byId("rater").oninput = () => change(() => (state.rater = byId("rater").value));
byId("back").onclick = ACTIONS.ArrowLeft;
byId("next").onclick = ACTIONS.ArrowRight;
byId("download").onclick = download;
update();
focusOnStep();
