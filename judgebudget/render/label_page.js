"use strict";
// Users' texts reach the page through textContent, or as the HTML of `texts.as_html`, in which
// they are escaped. So they stay text.
const byId = (id) => document.getElementById(id);
const { id, criteria, rubrics, screens, rater } = JSON.parse(byId("content").textContent);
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
let drawnStep = null;
let showsAsTyped = false;
// The step that was scored last, until the person moves on; and the one to go back to after a note.
let justScored = null;
let afterNote = null;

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

const nameOf = ({ screen, side }) => (screens[screen].length > 1 ? `Answer ${"AB"[side]}` : "Answer");

function addText(parent, answer, name) {
  if (showsAsTyped) add(parent, "div", { className: "text as-typed", textContent: answer[name] });
  else add(parent, "div", { className: "text prose", innerHTML: answer.html[name] });
}

function addSection(parent, answer, name) {
  if (name === "prompt_text") {
    add(parent, "h2", { textContent: HEADINGS[name] });
  } else {
    parent = add(parent, "details", { className: name, open: name !== "context" || state.showsContext });
    const summary = add(parent, "summary", { textContent: `${HEADINGS[name]} ` });
    if (name === "context") add(summary, "kbd", { textContent: "x" });
  }
  addText(parent, answer, name);
}

function drawScreen(screen) {
  const answers = screens[screen];
  byId("shared").replaceChildren();
  byId("answers").replaceChildren();
  const names = ["prompt_text", "reference_answer", "context"];
  const isShared = (name) => answers.every((answer) => answer[name] === answers[0][name]);
  for (const name of names.filter(isShared)) {
    if (answers[0][name]) addSection(byId("shared"), answers[0], name);
  }
  answers.forEach((answer, side) => {
    const card = add(byId("answers"), "article");
    add(card, "h2", { textContent: nameOf({ screen, side }) });
    const given = add(card, "div", { className: "given" });
    steps.forEach((step, index) => {
      if (step.answer === answer) add(given, "button", { value: index, onclick: () => goTo(index) });
    });
    if (answer.text) addText(card, answer, "text");
    else add(card, "div", { className: "text", textContent: "(The answer is empty.)" });
    for (const name of names) {
      if (!isShared(name) && answer[name]) addSection(card, answer, name);
    }
  });
  document.querySelectorAll("main, aside").forEach((pane) => pane.scrollTo(0, 0));
  drawnScreen = screen;
}

// Returns the number with a decimal point, or null. In 1,000 the comma could be either mark.
function typedNumber(text, ends) {
  const isNumber = /^-?(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^[1-9]\d{0,2},\d{3}$/.test(text);
  const value = Number(text.replace(",", "."));
  const [low, high] = ends ?? [-Infinity, Infinity];
  return isNumber && low <= value && value <= high ? String(value) : null;
}

// A field of the type "number" would drop a comma, and take the arrow keys for a score.
function addNumberField(step) {
  const { criterion, key } = step;
  const field = add(byId("choices"), "input", { id: "number", inputMode: "decimal", autocomplete: "off" });
  field.placeholder = "number, Enter";
  field.ariaLabel = criterion.question;
  field.value = state.scores[key] === CANNOT_TELL ? "" : (state.scores[key] ?? "");
  field.oninput = () => {
    const number = typedNumber(field.value.trim(), criterion.ends);
    field.setCustomValidity(field.value && !number ? `Give a number: ${criterion.scale}.` : "");
    change(() => (state.scores[key] = number ?? undefined));
  };
}

function drawStep(index) {
  const step = steps[index];
  const { options, question } = step.criterion;
  byId("question").replaceChildren();
  add(byId("question"), "strong", { textContent: `${nameOf(step)}: ` });
  byId("question").append(question);
  byId("choices").replaceChildren();
  if (!options.length) addNumberField(step);
  for (const { value, words, keys } of [...options, { value: CANNOT_TELL, words: "Cannot tell", keys: "c" }]) {
    // The second click of a double click would label the next answer unread.
    const button = add(byId("choices"), "button", { value, onclick: (event) => event.detail > 1 || score(value) });
    const isGrade = /^\d/.test(value);
    button.append(isGrade ? "" : `${words} `);
    if (isGrade && keys !== value) button.append(`${value} `);
    add(button, "kbd", { textContent: keys });
    button.append(isGrade && words ? ` ${words}` : "");
  }
  byId("noted").textContent = `A note on ${screens[step.screen].length > 1 ? nameOf(step) : "this answer"}`;
  byId("note").value = state.notes[step.answer.answer_code] ?? "";
  drawnStep = index;
}

function update() {
  const { screen, side, key } = steps[state.at];
  if (screen !== drawnScreen) drawScreen(screen);
  if (state.at !== drawnStep) drawStep(state.at);
  document.querySelectorAll("article").forEach((card, n) => card.classList.toggle("active", n === side));
  for (const button of document.querySelectorAll(".given button")) {
    const step = steps[button.value];
    button.textContent = `${step.criterion.name || "label"}: ${state.scores[step.key] ?? "?"}`;
    button.setAttribute("aria-current", step === steps[state.at]);
  }
  for (const button of byId("choices").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", state.scores[key] === button.value);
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
  byId("number")?.focus();
}

function goTo(index) {
  const before = steps[state.at];
  justScored = null;
  afterNote = null;
  change(() => (state.at = Math.max(0, Math.min(index, steps.length - 1))));
  const now = steps[state.at];
  // On a narrow screen the answers lie below one another.
  const isOtherAnswer = now.screen === before.screen ? now.side !== before.side : now.side > 0;
  if (isOtherAnswer) document.querySelector("article.active").scrollIntoView();
  focusOnStep();
}

// After the last question comes the first that was skipped.
function goOn() {
  const index = state.at;
  const skipped = steps.findIndex((step) => !state.scores[step.key]);
  goTo(index === steps.length - 1 && skipped >= 0 ? skipped : index + 1);
  justScored = index;
}

function score(value) {
  change(() => (state.scores[steps[state.at].key] = value));
  drawnStep = null;
  goOn();
}

// A note straight after a score is about that answer, so the page goes back to it meanwhile.
function startNote() {
  const next = state.at;
  if (justScored !== null) {
    goTo(justScored);
    afterNote = next;
  }
  byId("note").focus();
}

function endTyping() {
  if (afterNote === null) focusOnStep();
  else goTo(afterNote);
}

// With the shift key the question scrolls, and else the answer.
function scroll(screenfuls, event) {
  const panel = document.querySelector(event.shiftKey ? "aside" : "article.active");
  const scrollsItself = getComputedStyle(panel).overflowY !== "visible";
  const scroller = scrollsItself ? panel : document.querySelector("main");
  scroller.scrollBy(0, screenfuls * scroller.clientHeight);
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
  c: () => score(CANNOT_TELL),
  n: startNote,
  s: () => {
    showsAsTyped = !showsAsTyped;
    byId("typed").setAttribute("aria-pressed", showsAsTyped);
    drawnScreen = null;
    update();
  },
  y: () => byId("rater").focus(),
  d: download,
  r: () => (byId("rubric").open = !byId("rubric").open),
  x: () => {
    change(() => (state.showsContext = !state.showsContext));
    document.querySelectorAll(".context").forEach((details) => (details.open = state.showsContext));
  },
};

const SCROLLS = { ArrowDown: 0.15, ArrowUp: -0.15, PageDown: 0.85, PageUp: -0.85 };

// On a keyboard that is not Latin, a key counts as the letter or digit in its place.
function keyOf({ key, code }) {
  if (/^[a-z\d]$/i.test(key)) return key.toLowerCase();
  const place = /^(?:Key|Digit)(.)$/.exec(code);
  return place ? place[1].toLowerCase() : key;
}

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  if (key in SCROLLS) {
    event.preventDefault();
    scroll(SCROLLS[key], event);
    return;
  }
  const option = steps[state.at].criterion.options.find(({ keys }) => keys === keyOf(event));
  let action = option ? () => score(option.value) : ACTIONS[keyOf(event)];
  if (target.id === "number" && key === "Enter") {
    action = () => target.reportValidity() && goOn();
  } else if (target.id === "note" || target.id === "rater") {
    action = key === "Enter" || key === "Escape" ? endTyping : null;
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key that is held down must not label answers unread.
};

load();
byId("rubric").hidden = !rubrics.length;
for (const { names, html } of rubrics) {
  if (criteria.length > 1) add(byId("rubric").lastChild, "h3", { textContent: names.join(", ") });
  add(byId("rubric").lastChild, "div", { innerHTML: html });
}
byId("note").oninput = () => change(() => (state.notes[steps[state.at].answer.answer_code] = byId("note").value));
byId("typed").onclick = ACTIONS.s;
byId("rater").value = state.rater;
byId("rater").oninput = () => change(() => (state.rater = byId("rater").value));
byId("back").onclick = ACTIONS.ArrowLeft;
byId("next").onclick = ACTIONS.ArrowRight;
byId("download").onclick = download;
update();
focusOnStep();
