// Plays excerpts, keeps a person's answers in the browser, and saves them as a manifest.
// Labels and file names are only ever set as text.
const byId = (id) => document.getElementById(id);
const player = byId("player");
const work = JSON.parse(player.dataset.work);
const cards = [...document.querySelectorAll(".card")]
  .map((element, index) => ({ element, ...work.cards[index] }))
  .filter((card) => card.key);
let playing, current = 0, classes = work.classes, isKept = true, isSaved = false;

function play(element, fromStart = false) {
  const stops = element === playing && !player.paused && !fromStart;
  player.pause();
  playing?.classList.remove("playing");
  if (stops || !element) return;
  playing = element;
  player.src = element.dataset.sound;
  player.play().catch(() => {}); // the next sound may cut this one short
  element.classList.add("playing");
  if (element.closest(".map")) byId("heard").textContent = element.textContent;
}

function movePlayhead() {
  playing.style.setProperty("--played", `${(100 * player.currentTime) / player.duration}%`);
  if (!player.paused) requestAnimationFrame(movePlayhead);
}

player.onplaying = movePlayhead;
player.onended = () => play(null);
player.onerror = () => {
  play(null);
  byId("no-sound")?.removeAttribute("hidden");
};
document.addEventListener("click", ({ target }) => {
  const index = cards.findIndex((card) => card.element.contains(target));
  if (index >= 0) select(index);
  if (target.closest("[data-sound]")) play(target.closest("[data-sound]"));
});

const soundOf = (card) => card.element.querySelector("[data-sound]");

// A card's answer is a class, or "" for none. Without an argument this reads it.
function stored(card, answer) {
  const key = `ascnet:${card.key}`;
  try {
    if (answer === undefined) return localStorage.getItem(key) ?? "";
    if (answer) localStorage.setItem(key, answer);
    else localStorage.removeItem(key);
  } catch {
    isKept = false;
  }
  return answer ?? card.answer ?? "";
}

function select(index) {
  cards[current].element.classList.remove("current");
  current = Math.max(0, Math.min(index, cards.length - 1));
  cards[current].element.classList.add("current");
  cards[current].element.focus({ preventScroll: true });
}

function move(step) {
  const isPastTheEnd = !cards[current + step];
  select(current + step);
  cards[current].element.scrollIntoView({ block: "nearest" });
  play(isPastTheEnd ? null : soundOf(cards[current]), true);
}

function answer(label) {
  cards[current].answer = stored(cards[current], label);
  isSaved = false;
  show();
  move(1);
}

function show() {
  history.replaceState(Object.fromEntries(cards.map((card) => [card.key, card.answer])), "");
  const answers = cards.map((card) => card.answer).filter(Boolean);
  classes = [...new Set([...classes, ...answers])]; // a class keeps its key once it has one
  for (const { element, answer, label, proposed } of cards) {
    const output = element.querySelector("output");
    const isChanged = Boolean(answer && (label || proposed)) && answer !== (label || proposed);
    output.textContent = answer && `${isChanged ? "→" : "✓"} ${answer}`;
    output.classList.toggle("changed", isChanged);
  }
  byId("classes").replaceChildren(...classes.map(classButton));
  byId("names").replaceChildren(...classes.map((name) => new Option(name, name)));
  const state = isSaved ? ", saved" : isKept ? "" : "; closing the page loses them";
  byId("status").textContent = `${answers.length} of ${cards.length} labelled${state}`;
  byId("save").disabled = !answers.length;
}

function classButton(name, index) {
  const button = document.createElement("button");
  if (index < 10) button.appendChild(document.createElement("kbd")).textContent = (index + 1) % 10;
  button.append(` ${name}`);
  button.onclick = () => answer(name);
  return button;
}

// As in spreadsheets.py: text that a spreadsheet would run gets an apostrophe, which `train` drops.
function cell(value) {
  const text = String(value).replace(/^(?=\s*(=.|[-+@](?![\d.]*$)))/s, "'");
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  const rows = cards.filter((card) => card.answer).map((card) => ({ ...card.cells, label: card.answer }));
  if (!rows.length) return;
  const columns = ["filename", "label", "start", "end", "group"].filter((name) =>
    rows.some((row) => (row[name] ?? "") !== ""));
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row[name])))];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\n") + "\n"], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
  isSaved = true;
  show();
  select(current); // or Enter would press the button again
}

function actionOf(key) {
  const card = cards[current];
  const answerWith = (label) => (label ? () => answer(label) : undefined);
  if (/^\d$/.test(key)) return answerWith(classes[(Number(key) + 9) % 10]);
  return {
    " ": () => play(soundOf(card)),
    enter: answerWith(card.answer || card.label || card.proposed),
    m: answerWith(card.proposed),
    s: () => answer(""),
    n: () => byId("name").focus(),
    arrowright: () => move(1),
    arrowleft: () => move(-1),
  }[key.toLowerCase()];
}

function onKey(event) {
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s") {
    event.preventDefault();
    return save();
  }
  if (event.key === "Escape") return select(current);
  const isNative = event.target.matches(/^( |Enter)$/.test(event.key) ? "input, button, summary" : "input");
  const action = actionOf(event.key);
  if (!action || isNative || event.ctrlKey || event.metaKey || event.altKey) return;
  const { top, bottom } = cards[current].element.getBoundingClientRect();
  const isInSight = bottom > 0 && top < innerHeight;
  if (!isInSight && event.key === " ") return; // it scrolls
  event.preventDefault();
  if (event.repeat && !event.key.startsWith("Arrow")) return; // a held key must not label a row of cards
  if (isInSight) action();
  else move(0); // so that nobody labels a card unseen
}

function onNamed(event) {
  event.preventDefault();
  const typed = byId("name").value.trim().replace(/\s+/g, " ");
  byId("name").value = "";
  if (typed) answer(classes.find((name) => name.toLowerCase() === typed.toLowerCase()) ?? typed);
}

function restore() {
  for (const card of cards) card.answer = stored(card);
  show();
}

if (cards.length) {
  // Browsers promise no storage to a page opened from disk, but its history survives a reload.
  if (!cards.some((card) => stored(card))) {
    for (const card of cards) card.answer = stored(card, history.state?.[card.key]);
  }
  restore();
  select(cards.findIndex((card) => !card.answer));
  addEventListener("storage", restore); // the same page in another tab
  addEventListener("keydown", onKey);
  byId("naming").onsubmit = onNamed;
  byId("save").onclick = save;
  for (const button of document.querySelectorAll("[data-key]")) {
    button.onclick = () => {
      select(current);
      actionOf(button.dataset.key)?.();
    };
  }
}
