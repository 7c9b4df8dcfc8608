"use strict";
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const data = JSON.parse(byId("data").textContent);
const blank = { equations: [], notes: [], lead: "", lit: [], near: [], reveals: [], running: {} };
const steps = data.steps.map((step) => ({ ...blank, ...step }));
const stage = byId("stage"), panel = byId("panel"), main = document.querySelector("main");
const pictures = [stage.firstElementChild, ...byId("others").content.children].map((svg) => {
  const [, , width, height] = svg.getAttribute("viewBox").split(" ").map(Number);
  return { svg, width, height };
});
let picture = pictures[0], current = 0;

// The view: the point of the picture at the centre of the stage, and pixels per point.

const view = { x: 0, y: 0, scale: 1 };
const LEAST = 0.88, ENOUGH = 1.1, MOST = 4;  // scales; the picture's text is 11 or 12 points
const legible = () => (innerWidth > 720 ? 1.35 : 1.15);
const MARGIN = 6;  // pixels

function look() {
  const width = stage.clientWidth / view.scale, height = stage.clientHeight / view.scale;
  picture.svg.setAttribute("viewBox", [view.x - width / 2, view.y - height / 2, width, height].join(" "));
}
function scaleToFit({ width, height }, margin = 0) {
  return Math.min((stage.clientWidth - 2 * margin) / width, (stage.clientHeight - 2 * margin) / height);
}
function fit() {
  const scale = clamp(scaleToFit(picture), 1e-4, MOST);
  Object.assign(view, { x: picture.width / 2, y: picture.height / 2, scale });
  look();
}
function fromCentre(x, y) {
  const frame = stage.getBoundingClientRect();
  return [x - frame.left - frame.width / 2, y - frame.top - frame.height / 2];
}
function pan(dx, dy) {
  view.x += dx / view.scale;
  view.y += dy / view.scale;
  look();
}
function zoom(factor, dx, dy) {  // the point (dx, dy) from the centre stays put
  pan(dx, dy);
  view.scale = clamp(view.scale * factor, Math.min(scaleToFit(picture), 1) / 2, 12);
  pan(-dx, -dy);
}
function region(ids) {  // round some nodes, in points
  // A turned picture has its headings to the side, where there is no room to spare.
  const wanted = picture === pictures[0] ? ".node" : ".node:not([id^=heading])";
  const boxes = ids.map(byId).filter((part) => part.matches(wanted)).map((part) => part.getBBox());
  const shift = picture.svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
  const left = Math.min(...boxes.map((b) => b.x)), right = Math.max(...boxes.map((b) => b.x + b.width));
  const top = Math.min(...boxes.map((b) => b.y)), bottom = Math.max(...boxes.map((b) => b.y + b.height));
  return { x: (left + right) / 2 + shift.e, y: (top + bottom) / 2 + shift.f,
    width: right - left, height: bottom - top };
}
function bringIntoView(target) {
  for (const [axis, side, pixels] of [["x", "width", stage.clientWidth], ["y", "height", stage.clientHeight]]) {
    const half = pixels / 2 / view.scale, slack = half - MARGIN / view.scale - target[side] / 2;
    if (Math.abs(target[axis] - view[axis]) > slack) view[axis] = target[axis];
    // No room is wasted beyond the picture's edge.
    view[axis] = picture[side] <= 2 * half ? picture[side] / 2 : clamp(view[axis], half, picture[side] - half);
  }
  look();
}
function follow() {  // whatever was done to the view, a step shows its nodes, large enough to read
  const { lit, near } = steps[current];
  if (!lit.length) return fit();
  const kept = [...lit];  // and as many of the others as there is room for
  for (const id of near.filter((id) => byId(id).matches(".node")).slice(0, 60))
    if (scaleToFit(region([...kept, id]), MARGIN) >= LEAST) kept.push(id);
  const target = region(kept);
  const whole = Math.min(scaleToFit(picture), MOST);
  const wanted = Math.max(view.scale, whole >= ENOUGH ? whole : legible());
  view.scale = Math.min(wanted, Math.max(scaleToFit(target, MARGIN), whole, LEAST));
  bringIntoView(target);
}
function zoomOnLit(factor) {
  zoom(factor, 0, 0);
  if (steps[current].lit.length) bringIntoView(region(steps[current].lit));
}

// A net's numbers. A place in the page names one of them, or several to be multiplied.

let numbers = data.numbers;
const valueOf = (names) => names.split(" ").reduce(
  (product, name) => product * Number(numbers[name[0] === "w" ? "weights" : "sample"][name.slice(1)]), 1);

function written(value, digits) {  // as text.number writes it
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  const [mantissa, power] = value.toExponential(digits - 1).split("e");
  return power < -4 || power >= digits ? Number(mantissa) + "e" + power : String(Number(mantissa + "e" + power));
}
function showNumbers() {
  for (const [id, names] of Object.entries(data.cells)) {
    const text = byId("a_" + id).querySelector("text"), value = valueOf(names);
    text.textContent = text.textContent.replace(/\S+$/, written(value, 3));
    text.classList.toggle("alarm", !Number.isFinite(value));
  }
  // Edges look as network_dot.py makes them. Gradients have a scale of their own.
  const edges = data.edges.map(([ids, layer, weight, gradient]) => {
    const kind = layer === steps[current].gradients ? 1 : 0;
    return { ids, kind, value: valueOf(kind ? gradient : weight) };
  });
  const largest = [0, 0];
  for (const { kind, value } of edges)
    if (Number.isFinite(value)) largest[kind] = Math.max(largest[kind], Math.abs(value));
  for (const { ids, kind, value } of edges) {
    const size = Number.isFinite(value) ? Math.abs(value) / (largest[kind] || 1) : 1;
    const [color, dashes] = !Number.isFinite(value) ? ["ALARM", "1,5"]
      : value > 0 ? ["BLUE", "none"] : value < 0 ? ["VERMILION", "5,2"] : ["LINE", "none"];
    for (const id of ids) Object.assign(byId(id).querySelector("path").style, {
      stroke: data.colors[color], strokeDasharray: dashes,
      strokeWidth: 0.7 + 2.8 * size, strokeOpacity: (130 + 125 * size) / 255 });
  }
}

// The steps.

function explain(step) {
  document.body.className = byId("phase").textContent = step.phase;
  byId("title").textContent = step.title;
  byId("lead").textContent = step.lead;
  byId("notes").textContent = step.notes.join(" ") + (step.phase !== "start" ? "" : matchMedia("(pointer: coarse)").matches
    ? " Step with the arrows. Drag to pan, and pinch to zoom."
    : " Keys: ← → step, ↑ ↓ scroll this text, Shift and an arrow pans, + and − zoom, 0 shows all.");
  byId("equations").innerHTML = step.equations.map((line) => "<div>" + line + "</div>").join("");
  for (const place of panel.querySelectorAll("[data-n]"))
    place.textContent = written(valueOf(place.dataset.n), 4).replaceAll("-", "−");
}
const largestType = () => clamp(Math.min(innerWidth / 56, innerHeight / 30), 17, 34);
const hiddenBelow = () => panel.scrollHeight - panel.clientHeight - panel.scrollTop > 6;
const hiddenRight = () => panel.scrollWidth - panel.clientWidth - panel.scrollLeft > 2;

function fitType() {  // the largest that shows everything, but never too small to read
  panel.scrollTo(0, 0);
  const least = Math.max(14, 0.7 * largestType());
  for (let size = largestType(); ; size *= 0.94) {
    panel.style.fontSize = Math.max(size, least) + "px";
    if (size <= least || !(hiddenBelow() || hiddenRight())) break;
  }
  signMore();
}
function signMore() {
  byId("more").hidden = !hiddenBelow() && !hiddenRight();
  byId("more").textContent = hiddenBelow() ? "more ↓" : "more →";
}
function scroll(way) {  // down and then to the right, or back again
  const isSideways = way > 0 ? !hiddenBelow() : panel.scrollLeft > 0;
  panel.scrollBy(isSideways ? way * panel.clientWidth / 2 : 0, isSideways ? 0 : way * panel.clientHeight / 2);
  signMore();
}
function showRunningTotal(id, lines) {
  const cell = byId("a_" + id), first = cell.querySelector("text");
  lines.forEach((line, row) => {
    const text = Object.assign(first.cloneNode(), { textContent: line });
    text.setAttribute("class", "running");
    text.setAttribute("dy", 1.16 * row + "em");
    cell.before(text);
  });
}
function go(index) {
  current = clamp(index, 0, steps.length - 1);
  const step = steps[current], { svg } = picture, running = {};
  for (const old of svg.querySelectorAll(".running")) old.remove();
  for (const old of svg.querySelectorAll(".lit, .near")) old.classList.remove("lit", "near");
  for (const id of step.near) byId(id).classList.add("near");
  for (const id of step.lit) byId(id).classList.add("lit");
  steps.forEach((other, k) => {
    for (const id of other.reveals) byId("a_" + id)?.classList.toggle("blank", k > current);
    if (k <= current) Object.assign(running, other.running);
  });
  for (const [id, lines] of Object.entries(running))
    if (byId("a_" + id)?.matches(".blank")) showRunningTotal(id, lines);
  svg.querySelector(".graph").classList.toggle("stepping", current > 0);
  if (numbers) showNumbers();
  explain(step);
  fitType();
  byId("slider").value = current;
  byId("count").textContent = current + " / " + (steps.length - 1);
  byId("first").disabled = byId("back").disabled = current === 0;
  byId("last").disabled = byId("next").disabled = current === steps.length - 1;
  follow();
}
function arrange() {  // the text goes below or beside, and the picture lies or stands, as fits best
  if (!main.clientHeight) return;  // a frame that is not shown yet
  const side = byId("side"), { clientWidth: width, clientHeight: height } = main;
  main.className = side.style.height = "";
  // There is room for the wordiest steps, so that the picture stays still while stepping.
  const wordiest = steps.map((step) => [step.equations.join().length + step.notes.join().length * 5, step])
    .sort((a, b) => b[0] - a[0]).slice(0, 20);
  const [needed, ample] = [0.8, 1].map((size) => {
    panel.style.fontSize = size * largestType() + "px";
    return 2 + Math.max(...wordiest.map(([, step]) => (explain(step), side.offsetHeight)));
  });
  const below = Math.min(needed, 0.46 * height);
  const rooms = [[width, height - below, 1]];
  if (width > 1.3 * height) rooms.push([0.56 * width, height, needed > 1.4 * below ? 1.5 : 0.85]);
  const choices = pictures.flatMap((each, turned) => {
    stage.replaceChildren((picture = each).svg);
    const regions = wordiest.filter(([, step]) => step.lit.length)
      .map(([, step]) => region([...step.lit, ...step.near]));
    return rooms.map(([across, down, liking], isBeside) => {
      const scale = (most, parts) => Math.min(most, ...parts.flatMap((r) => [across / r.width, down / r.height]));
      // What matters most is that each step fits, and then that the whole picture does.
      const merit = scale(legible(), regions) * Math.sqrt(scale(1.5, [each]));
      return { each, isBeside, merit: merit * liking * (turned && width > height ? 0.75 : 1) };
    });
  });
  const best = choices.reduce((a, b) => (b.merit > a.merit ? b : a));
  if (best.isBeside) main.className = "beside";
  picture = best.each;
  const spare = height - picture.height * Math.min(width / picture.width, 2);  // not needed by the picture
  if (!best.isBeside) side.style.height = clamp(Math.min(spare, 0.55 * height), below, ample) + "px";
  stage.replaceChildren(picture.svg);
  fit();
  go(current);
}

// Buttons, keys and gestures.

const actions = {
  first: () => go(0), back: () => go(current - 1), next: () => go(current + 1),
  last: () => go(steps.length - 1), in: () => zoomOnLit(1.3), out: () => zoomOnLit(1 / 1.3), fit,
  more: () => scroll(1),
  full: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
};
const keys = {
  Home: actions.first, End: actions.last, ArrowLeft: actions.back, PageUp: actions.back,
  ArrowRight: actions.next, PageDown: actions.next, ArrowUp: () => scroll(-1), ArrowDown: actions.more,
  "+": actions.in, "=": actions.in, "-": actions.out, 0: fit, f: () => byId("full").click(),
  Escape: () => parent.postMessage("close", "*"),
};
const pans = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] };
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("full").hidden = byId("full").disabled = !document.fullscreenEnabled;
byId("slider").max = steps.length - 1;
byId("slider").oninput = (event) => go(Number(event.target.value));
panel.onscroll = signMore;
window.onkeydown = (event) => {
  if (!(event.key in keys) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (event.shiftKey && event.key in pans) pan(...pans[event.key]);
  else keys[event.key]();
};
stage.addEventListener("wheel", (event) => {
  // Until it is clicked, a frame lets the notebook scroll. A touchpad's pinch comes with Ctrl.
  if (parent !== window && !document.hasFocus() && !event.ctrlKey) return;
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  const rate = event.ctrlKey && Math.abs(pixels) < 50 ? 100 : 400;
  zoom(Math.exp(-pixels / rate), ...fromCentre(event.clientX, event.clientY));
}, { passive: false });

const fingers = new Map();
function grip() {  // the middle of the fingers, and how far they are from it
  const points = [...fingers.values()], mean = (f) => points.reduce((sum, p) => sum + f(p), 0) / points.length;
  const x = mean((p) => p.clientX), y = mean((p) => p.clientY);
  return { x, y, spread: mean((p) => Math.hypot(p.clientX - x, p.clientY - y)) };
}
stage.onpointerdown = (event) => {
  if (event.button) return;
  fingers.set(event.pointerId, event);
  stage.setPointerCapture(event.pointerId);
};
stage.onpointerup = stage.onpointercancel = (event) => fingers.delete(event.pointerId);
stage.onpointermove = (event) => {
  if (!fingers.has(event.pointerId)) return;
  const before = grip();
  fingers.set(event.pointerId, event);
  const after = grip();
  pan(before.x - after.x, before.y - after.y);
  if (before.spread && after.spread) zoom(after.spread / before.spread, ...fromCentre(after.x, after.y));
};

// The page that holds this one may hand it the numbers of another sample, or of other weights.
window.onmessage = ({ source, data: message }) => {
  if (source !== parent || !numbers || !message?.weights) return;
  numbers = message;
  byId("caption").textContent = message.caption ?? "";
  current = clamp(message.step ?? current, 0, steps.length - 1);
  if (main.clientHeight) go(current);
};
window.onresize = arrange;
arrange();
