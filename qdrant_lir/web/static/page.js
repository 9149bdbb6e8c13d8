// The address holds the whole state, so any view can be shared. Text from the index only ever
// enters the page as text nodes.

const PAGE_SIZE = 10;
const SNIPPET = 420;
const byId = (id) => document.getElementById(id);
const form = byId("search");
let underWay = new AbortController();

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function call(path, body, signal) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
    signal,
  });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error("This index needs its API key.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function report(error) {
  if (error.name === "AbortError") return;
  Object.assign(byId("status"), { textContent: error.message, className: "error" });
}

// Offsets count code points, and JavaScript's strings do not.
function highlighted(text, matches) {
  const characters = [...text];
  const slice = (start, end) => characters.slice(start, end).join("");
  const best = matches.reduce((a, b) => (b.score > a.score ? b : a), { start: 0, score: 0 });
  let at = Math.max(0, Math.min(best.start - SNIPPET / 3, characters.length - SNIPPET));
  if (at > 0) at = Math.min(best.start, Math.max(at, characters.indexOf(" ", at) + 1));
  let end = at + SNIPPET;
  if (end < characters.length) end = Math.max(end - 30, characters.lastIndexOf(" ", end));
  const parts = at > 0 ? ["… "] : [];
  for (const match of matches.toSorted((a, b) => a.start - b.start || b.score - a.score)) {
    if (match.start < at || match.end > end) continue;
    const title = `${match.query_term}: ${match.score.toFixed(2)}`;
    const mark = element("mark", { title }, slice(match.start, match.end));
    mark.style.setProperty("--score", match.score);
    parts.push(slice(at, match.start), mark);
    at = match.end;
  }
  return [...parts, slice(at, end), end < characters.length ? " …" : ""];
}

function showHeatMap(hit, { terms, spans, similarity, matches }) {
  const characters = [...hit.text];
  const rows = spans.map(([start, end], word) => {
    const cells = similarity.map((row, term) => {
      const isBest = matches.some((match) => match.query_term === terms[term] && match.start === start);
      const cell = element("td", { className: isBest ? "best" : "" }, row[word].toFixed(2));
      cell.style.setProperty("--score", row[word] ** 2);
      return cell;
    });
    const name = element("th", { scope: "row" }, characters.slice(start, end).join(""));
    return element("tr", {}, name, ...cells);
  });
  const names = ["", ...terms].map((term) => element("th", { scope: "col" }, term));
  const head = element("thead", {}, element("tr", {}, ...names));
  byId("heat-title").textContent = hit.title || hit.id;
  byId("map").replaceChildren(element("table", {}, head, element("tbody", {}, ...rows)));
  byId("heat").showModal();
}

function card(hit) {
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 60);
  const file = hit.source !== hit.id && hit.source.split(/[\\/]/).pop();
  const place = hit.line ? `${hit.id}:${hit.line}` : hit.id;
  const parts = [place, file, hit.page && `page ${hit.page}`, hit.section.join(" > ")];
  const origin = parts.filter(Boolean).join(" · ");
  const name = hit.title || hit.id;
  const isLink = /^(https?|file):\/\//i.test(hit.url);
  const heading = isLink ? element("a", { href: hit.url, rel: "noreferrer" }, name) : name;
  const facts = Object.entries(hit.metadata).filter(([name, value]) => name !== "file" || !value?.modified).slice(0, 8);
  const scores = Object.entries({ relevance: hit.relevance, ...hit.scores }).map(([name, score]) => `${name} ${score.toFixed(2)}`);
  const passage = element("p", { className: "passage", dir: "auto" }, ...highlighted(hit.text, []));
  const button = element("button", { type: "button", disabled: true }, "Heat map");
  const similar = element("button", { type: "button", onclick: () => go({ like: hit.id }) }, "Similar");
  const node = element(
    "li",
    { value: hit.rank },
    button,
    similar,
    element("h3", { dir: "auto" }, element("span", {}, hit.rank), heading),
    element("p", { className: "origin", title: hit.source }, origin),
    passage,
    element(
      "footer",
      {},
      ...facts.map(([name, value]) => element("span", { className: "fact" }, `${name}: ${shown(value)}`)),
      element("span", { className: "scores" }, scores.join(" · ")),
    ),
  );
  const explain = (explanation) => {
    passage.replaceChildren(...highlighted(hit.text, explanation.matches));
    Object.assign(button, { disabled: false, onclick: () => showHeatMap(hit, explanation) });
  };
  return { node, explain };
}

function readOptions() {
  const readValue = (input) => {
    if (input.type === "number") return input.valueAsNumber;
    const parts = input.value.split(";").map((part) => part.trim());
    return input.name === "recency" ? input.value.trim() : parts.filter(Boolean);
  };
  const inputs = [...form.querySelectorAll(".options input")].filter((input) => input.value.trim());
  return Object.fromEntries(inputs.map((input) => [input.name, readValue(input)]));
}

function describeIndexing(indexing) {
  if (!indexing) return "";
  if (indexing.error) return ` · Indexing failed: ${indexing.error}`;
  return ` · Still indexing${indexing.remaining ? `: about ${indexing.remaining} documents remain` : ""}`;
}

async function show() {
  underWay.abort();
  const { signal } = (underWay = new AbortController());
  const state = new URLSearchParams(location.search);
  form.reset();
  for (const [name, value] of state) if (form.elements[name]) form.elements[name].value = value;
  byId("more").open ||= [...byId("more").querySelectorAll("input")].some((input) => input.value);
  const like = state.get("like");
  const query = form.q.value.trim() || (like ? `Like ${like}` : "");
  const page = Math.max(1, parseInt(state.get("page")) || 1);
  document.title = query ? `${query} · qdrant-lir` : "qdrant-lir";
  Object.assign(byId("status"), { textContent: query && "Searching…", className: "" });
  byId("columns").replaceChildren();
  byId("pages").hidden = true;
  if (!query) return;

  const request = { ...(like ? { like } : { query }), ...readOptions(), offset: (page - 1) * PAGE_SIZE, limit: PAGE_SIZE + 1 };
  const modes = [...new Set([form.mode.value, form.compare.value].filter(Boolean))];
  const started = performance.now();
  const answers = await Promise.all(modes.map((mode) => call("search", { ...request, mode }, signal)));
  const columns = answers.map(({ hits }) => hits.slice(0, PAGE_SIZE));
  const cards = columns.map((hits) => hits.map(card));
  const sections = modes.map((mode, column) => {
    const list = element("ol", {}, ...cards[column].map(({ node }) => node));
    const heading = element("h2", { hidden: modes.length < 2 }, mode);
    return element("section", { ariaLabel: mode }, heading, cards[column].length ? list : "No hits.");
  });
  byId("columns").replaceChildren(...sections);
  byId("status").textContent = `Answered in ${Math.round(performance.now() - started)} ms${describeIndexing(answers[0].indexing)}`;
  byId("page").textContent = `Page ${page}`;
  const turn = (step) => () => go({ ...Object.fromEntries(state), page: page + step });
  const isLast = answers.every(({ hits }) => hits.length <= PAGE_SIZE);
  Object.assign(byId("previous"), { disabled: page === 1, onclick: turn(-1) });
  Object.assign(byId("next"), { disabled: isLast, onclick: turn(1) });
  byId("pages").hidden = page === 1 && isLast;

  for (const [column, hits] of like ? [] : columns.entries()) {
    const passages = hits.map(({ text, title }) => ({ text, title }));
    const explanations = await call("explain", { query, passages }, signal);
    explanations.forEach((explanation, row) => cards[column][row].explain(explanation));
  }
}

function go(state) {
  const kept = Object.entries(state).filter(([, value]) => value);
  history.pushState(null, "", `?${new URLSearchParams(kept)}`);
  scrollTo(0, 0);
  show().catch(report);
}

async function start() {
  const info = await call("info");
  const modes = ["hybrid", "rerank", ...info.stages, "tokens"];
  const option = (mode) => new Option(mode, mode, mode === info.default_mode);
  form.mode.replaceChildren(...modes.map(option));
  form.compare.replaceChildren(form.compare[0], ...modes.map((mode) => new Option(mode)));
  const model = info.model.split(/[\\/]/).pop();
  byId("about").textContent = `${info.documents.toLocaleString()} documents · ${model}`;
  await show();
}

form.onsubmit = (event) => {
  event.preventDefault();
  go(Object.fromEntries(new FormData(form)));
};
form.mode.onchange = form.compare.onchange = () => form.requestSubmit();
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", event.target.key.value);
  start().catch(report);
};
addEventListener("popstate", () => show().catch(report));
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    form.q.focus();
  }
});
start().catch(report);
