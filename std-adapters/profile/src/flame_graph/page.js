"use strict";
const page = document.documentElement;
const [graph, header, details] = ["frames", "header", "details"].map(id => document.getElementById(id));

function add(parent, namespace, tag, attributes) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// The frames, each followed by its callees. `end` is the index after the last of those.
const frames = [], path = [], longNames = new Map();
for (const group of graph.children) {
  const [title, rect, text] = group.children;
  const number = name => parseFloat(rect.getAttribute(name));
  const amountAt = title.textContent.lastIndexOf(" (");
  let name = title.textContent.slice(0, amountAt);
  const { label, owner = "", long } = group.dataset;
  if (longNames.has(long)) {
    // A note, such as a change of time, may follow the name.
    name = longNames.get(long) + name.slice(label.length);
    title.textContent = name + title.textContent.slice(amountAt);
  } else if (long) {
    longNames.set(long, name.replace(/ \[[^[]* → [^[]*\]$/, ""));
  }
  const frame = { group, rect, text, name, label, owner, x: number("x"), y: number("y"), width: number("width") };
  while (path.length && path.at(-1).y >= frame.y) path.pop().end = frames.length;
  Object.assign(frame, { index: frames.length, end: graph.children.length });
  path.push(frame);
  frames.push(frame);
}
const frameOf = new Map(frames.map(frame => [frame.group, frame]));

const HTML = "http://www.w3.org/1999/xhtml", CONTROLS_WIDTH = 620;
const box = add(header, page.namespaceURI, "foreignObject", { y: 4, width: CONTROLS_WIDTH, height: 30 });
const controls = add(box, HTML, "div", { id: "controls" });
const result = add(controls, HTML, "output", {});
const reset = add(controls, HTML, "button", {});
const input = add(controls, HTML, "input", { type: "search", placeholder: "Search (press /)" });
reset.textContent = "Reset zoom";

function fitted({ owner, label }, room) {
  if (room < MIN_LABEL) return "";
  if (owner.length + label.length <= room) return owner + label;
  return label.length <= room ? label : label.slice(0, room - 1) + "…";
}

let zoomed = frames[0];

function draw() {
  page.setAttribute("width", "100%");
  const pixels = page.clientWidth - 2 * MARGIN;
  graph.setAttribute("width", pixels);
  box.setAttribute("x", pixels + MARGIN - CONTROLS_WIDTH);
  reset.hidden = zoomed === frames[0];
  const scale = 100 / zoomed.width;
  for (const frame of frames) {
    const isCaller = frame.index < zoomed.index && zoomed.index < frame.end;
    const isCallee = zoomed.index <= frame.index && frame.index < zoomed.end;
    frame.group.classList.toggle("caller", isCaller);
    frame.group.classList.toggle("hidden", !isCaller && !isCallee);
    if (!isCaller && !isCallee) continue;
    const [x, width] = isCaller ? [0, 100] : [(frame.x - zoomed.x) * scale, frame.width * scale];
    frame.rect.setAttribute("x", x + "%");
    frame.rect.setAttribute("width", width + "%");
    const label = fitted(frame, Math.floor((width / 100 * pixels - LABEL_PADDING) / CHARACTER_WIDTH));
    if (!label && !frame.text) continue;
    frame.text ??= add(frame.group, page.namespaceURI, "text", { dx: LABEL_PADDING, y: frame.y + BASELINE });
    frame.text.setAttribute("x", x + "%");
    frame.text.textContent = label;
  }
}

function zoom(frame) {
  zoomed = frame;
  draw();
}

// A name matches if it holds the text, or if the text is a regular expression that matches it.
function search() {
  const text = input.value.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(input.value, "i");
  } catch {
    // Many names, such as `operator(`, are only text.
  }
  let share = 0, count = 0, countedUpTo = 0;
  for (const frame of frames) {
    const matches = text !== "" && frame.index > 0
      && (frame.name.toLowerCase().includes(text) || pattern?.test(frame.name) === true);
    frame.group.classList.toggle("match", matches);
    count += matches;
    if (matches && frame.index >= countedUpTo) [share, countedUpTo] = [share + frame.width, frame.end];
  }
  graph.classList.toggle("searching", count > 0);
  const found = count ? `${share.toFixed(1)}% in ${count} ${count === 1 ? "frame" : "frames"}` : "No match";
  result.textContent = text && found;
}

const pointedAt = event => frameOf.get(event.target.closest("g"));
graph.addEventListener("click", event => zoom(pointedAt(event) ?? zoomed));
graph.addEventListener("mouseover", event => {
  const frame = pointedAt(event), title = frame?.group.firstChild.textContent;
  // The amount comes first, since a name can run off the page.
  if (frame) details.textContent = `${title.slice(frame.name.length + 2, -1)}: ${frame.name}`;
});
reset.addEventListener("click", () => zoom(frames[0]));
input.addEventListener("input", search);
addEventListener("resize", draw);
addEventListener("scroll", () => header.setAttribute("transform", `translate(0 ${scrollY})`));
addEventListener("keydown", event => {
  const wantsSearch = event.key === "/" || event.key === "f" && (event.ctrlKey || event.metaKey);
  if (wantsSearch && event.target !== input) {
    event.preventDefault();
    input.focus({ preventScroll: true });
  } else if (event.key === "Escape") {
    input.value = "";
    search();
    zoom(frames[0]);
  }
});

details.textContent = "Point at a frame for its whole name, and click to zoom.";
input.value = new URLSearchParams(location.search).get("s") ?? "";
draw();
search();
