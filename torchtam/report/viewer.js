const graph = document.querySelector(".graph");
const statusLine = document.getElementById("status");
const hint = statusLine.textContent;
const edges = [...graph.querySelectorAll(".edge")];
const nodes = new Map([...graph.querySelectorAll(".node")].map((node) => [node.dataset.node, node]));
const nameOf = (id) => nodes.get(id).querySelector("title").textContent;
const rows = [...document.querySelectorAll("tr[data-strength]")];
const tools = document.querySelector(".tools");
const isShown = (edge) => !edge.classList.contains("filtered");
const isClaim = (edge) => edge.dataset.claim === "1";
const isCause = (edge) => isClaim(edge) && (edge.dataset.relation ?? "causes") === "causes";
let chosen;

// Marks all that lies along `along` from `start`, and returns the names one step away.
function follow(along, start, from, to) {
  const reached = new Set([start]);
  const next = [];
  for (const id of reached) {
    for (const edge of along.filter((edge) => edge.dataset[from] === id)) {
      const other = edge.dataset[to];
      for (const element of [edge, nodes.get(other)]) element.classList.add(id === start ? "near" : "far");
      if (id === start) next.push(nameOf(other));
      reached.add(other);
    }
  }
  return next;
}

// Only a firm cause is followed. Across any other edge, a trace goes no further than the other end.
function trace(id) {
  chosen = id;
  for (const element of [...edges, ...nodes.values()]) element.classList.remove("chosen", "near", "far");
  graph.classList.toggle("tracing", id !== undefined);
  statusLine.textContent = hint;
  if (id === undefined) return;
  nodes.get(id).classList.add("chosen", "near");
  const shown = edges.filter(isShown);
  const own = shown.filter((edge) => [edge.dataset.source, edge.dataset.target].includes(id));
  const claims = shown.filter(isCause);
  const links = own.filter((edge) => !isCause(edge));
  const [up, down] = [["target", "source"], ["source", "target"]];
  const found = Object.entries({
    "Direct causes": follow(claims, id, ...up),
    "Direct effects": follow(claims, id, ...down),
    "Linked, direction assumed": [...follow(links, id, ...up), ...follow(links, id, ...down)],
  }).filter(([, names]) => names.length);
  const said = own[0]?.dataset.meaning
    ? own.map((edge) => `${edge.dataset.meaning}${isClaim(edge) ? "" : " (assumed)"}.`)
    : found.map(([title, names]) => `${title}: ${names.join(", ")}.`);
  statusLine.textContent = `${nameOf(id)}. ${said.join(" ") || "No edge is shown."}`;
}

// Strengths span orders of magnitude, so each step of their slider drops the next weakest edge.
const strengths = [...new Set(rows.map((row) => Number(row.dataset.strength)).filter(Number.isFinite))];
strengths.sort((a, b) => a - b);

function filter() {
  const { strength, confidence, claims } = tools.elements;
  const least = strengths[strength.value] ?? 0;
  for (const edge of [...edges, ...rows]) {
    const falls = Number(edge.dataset.strength) < least || Number(edge.dataset.confidence) < confidence.valueAsNumber;
    edge.classList.toggle("filtered", falls || (claims.checked && !isClaim(edge)));
  }
  const ends = (some) => new Set(some.flatMap((edge) => [edge.dataset.source, edge.dataset.target]));
  const [joined, stillJoined] = [ends(edges), ends(edges.filter(isShown))];
  for (const id of joined) nodes.get(id).classList.toggle("bare", !stillJoined.has(id));
  const [listed, drawn] = [rows, edges].map((some) => some.filter(isShown).length);
  tools.querySelector("[for=strength]").value = `${least.toPrecision(2)} nats`;
  tools.querySelector("[for=confidence]").value = `${confidence.value}%`;
  document.getElementById("count").textContent =
    `${listed} of ${rows.length} edges shown` + (drawn < listed ? `, ${drawn} of them drawn` : "");
  trace(chosen);
}

tools.elements.strength.max = Math.max(strengths.length - 1, 0);
tools.querySelector(".filters").hidden = !rows.length;
tools.querySelector(".filters").addEventListener("input", filter);
tools.addEventListener("submit", (event) => event.preventDefault());
tools.hidden = false;
filter();

let dragged = 0;
graph.addEventListener("mousedown", () => (dragged = 0));
graph.addEventListener("mousemove", (event) => {
  if (event.buttons !== 1) return;
  graph.parentElement.scrollBy(-event.movementX, 0);
  dragged += Math.abs(event.movementX);
});
graph.addEventListener("click", (event) => {
  if (dragged < 5) trace(event.target.closest(".node:not(.chosen)")?.dataset.node);
});

document.getElementById("find").addEventListener("input", (event) => {
  const text = event.target.value.trim().toLowerCase();
  const matches = [...nodes.keys()].filter((id) => text && nameOf(id).toLowerCase().includes(text));
  const [id] = matches.sort((a, b) => nameOf(a).length - nameOf(b).length);
  trace(id);
  if (text && id === undefined) statusLine.textContent = "No column in the picture has that name.";
  nodes.get(id)?.scrollIntoView({ block: "center", inline: "center" });
});

document.getElementById("whole").addEventListener("change", (event) => {
  graph.parentElement.classList.toggle("whole", event.target.checked);
});
