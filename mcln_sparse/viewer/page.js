// The list of sentences and the controls. Users' text only ever enters the page as textContent.

const ROLE_LABELS = { main: "target", attribute: "attribute", pronoun: "pronoun", relation: "relation", other: "other object" };
const byId = (id) => document.getElementById(id);
const views = JSON.parse(byId("views").textContent);
const entries = views.flatMap((view) => view.answers.map((answer) => ({ view, answer })));
const shown = { entry: 0, rank: 0, view: null };
let stage;
let drawing = Promise.resolve();

function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

function markCurrent(container, index) {
  const buttons = [...byId(container).querySelectorAll("button")];
  buttons.forEach((button, number) => button.setAttribute("aria-current", number === index));
  buttons[index]?.scrollIntoView({ block: "nearest" });
}

function writeSentence(answer, candidate) {
  const pieces = candidate?.pieces ?? [[answer.text, "", 0]];
  byId("sentence").replaceChildren(...pieces.map(([text, role, attention]) => {
    const span = element("span", text, { className: role });
    span.style.setProperty("--attention", attention);
    return span;
  }));
  const legend = Object.entries(ROLE_LABELS)
    .filter(([role]) => pieces.some((piece) => piece[1] === role))
    .map(([role, label]) => element("span", `● ${label}`, { className: role }));
  if (pieces.some((piece) => piece[2] > 0)) legend.push(element("span", "shading: the words this object attends to"));
  byId("legend").replaceChildren(...legend, element("span", answer.note));
}

async function drawAnswer(view, candidate, truth) {
  const cut = byId("cut");
  if (view !== shown.view) {
    shown.view = view;
    stage.showScene(view, new Uint16Array(await unpack(view.xyz)), view.rgb && new Uint8Array(await unpack(view.rgb)));
    Object.assign(cut, { min: view.low[2], max: view.low[2] + view.size[2] + 0.01 });
    cut.value = view.bounds[0][2] + 2.1; // takes off the ceiling
  }
  const load = async (object, control) =>
    object && byId(control).checked ? { box: object.box, mask: new Uint8Array(await unpack(object.mask)) } : null;
  stage.showObjects(await load(candidate, "show-answer"), await load(truth, "show-truth"));
  stage.cutAbove(cut.valueAsNumber);
}

function select(entry, rank = 0) {
  if (!entries[entry]) return;
  const { view, answer } = entries[entry];
  const candidate = answer.candidates[rank];
  if (!candidate && rank !== 0) return;
  Object.assign(shown, { entry, rank });
  writeSentence(answer, candidate);
  byId("candidates").replaceChildren(...answer.candidates.map(({ score }, number) =>
    element("button", `#${number + 1} · ${score.toFixed(2)}`, { title: "Rank and score", onclick: () => select(entry, number) })));
  markCurrent("sentences", entry);
  markCurrent("candidates", rank);
  byId("size").textContent = candidate ? `${candidate.box.slice(3).map((side) => side.toFixed(2)).join(" × ")} m` : "No answer";
  byId("truth-control").hidden = !answer.truth;
  if (!stage) return;
  // In turn, so that a slow scene cannot land on top of a later choice.
  byId("stage").ariaBusy = true;
  const turn = (drawing = drawing.then(() => drawAnswer(view, candidate, answer.truth)));
  turn.then(() => requestAnimationFrame(() => (byId("stage").ariaBusy = turn !== drawing)));
}

entries.forEach(({ view, answer }, entry) => {
  if (view !== entries[entry - 1]?.view) byId("sentences").append(element("h2", view.name));
  const button = element("button", answer.text, { onclick: () => select(entry) });
  button.append(element("small", answer.note));
  byId("sentences").append(button);
});

try {
  stage = new Stage(document.querySelector("canvas"));
  byId("cut").oninput = (event) => stage.cutAbove(event.target.valueAsNumber);
} catch (error) {
  byId("stage").replaceChildren(element("p", `The scan cannot be drawn without WebGL 2. ${error.message}`));
}
byId("show-answer").onchange = byId("show-truth").onchange = () => select(shown.entry, shown.rank);
addEventListener("keydown", (event) => {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey || event.target === byId("cut")) return;
  event.preventDefault();
  select(shown.entry + step[0], step[0] ? 0 : shown.rank + step[1]);
});
select(0);
