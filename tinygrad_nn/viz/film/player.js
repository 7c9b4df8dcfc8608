// The controls.
const slider = byId("slider"), replay = byId("replay"), lastFrame = film.steps.length - 1;
const FRAME_TIME = clamp(9000 / film.steps.length, 40, 400);
let timer = null;

function draw() {
  const { frame } = state, loss = now("loss");
  slider.value = frame;
  slider.ariaValueText = `${film.unit} ${film.steps[frame]}`;
  byId("step").textContent = whole(film.steps[frame]);
  byId("cost").textContent = number(loss);
  if (tracks.accuracy) byId("accuracy").textContent = `${(100 * now("accuracy")).toFixed(1)}%`;
  byId("alarm").textContent = now("diverged") ? "Diverged: weights are not finite"
    : Number.isFinite(loss) ? "" : "The loss is not finite";
  if (!replay.hidden) return sendNumbers();
  annotate();
  drawNet();
  drawGauges();
  drawView();
  drawHistory();
}
function seek(frame) {
  state.frame = clamp(frame, 0, lastFrame);
  draw();
}
function pause() {
  clearInterval(timer);
  timer = null;
  showButton("Play", "M5 2v16l13-8z");
}
function play() {
  if (state.frame == lastFrame) seek(0);
  timer = setInterval(() => { seek(state.frame + 1); if (state.frame == lastFrame) pause(); }, FRAME_TIME);
  showButton("Pause", "M4 3h4v14h-4zM12 3h4v14h-4z");
}
function showButton(name, path) {
  byId("play").ariaLabel = name;
  byId("play").querySelector("path").setAttribute("d", path);
}

function sendNumbers() {
  const caption = `${film.unit} ${whole(film.steps[state.frame])}, row ${film.rows[state.sample]}`;
  const numbers = { weights: now("replayWeights").slice(), sample: item("replaySamples", state.sample).slice(), caption };
  replay.contentWindow.postMessage(numbers, "*");
}
function showReplay(isOpen) {
  pause();
  byId("tip").hidden = true;
  replay.hidden = byId("close").hidden = !isOpen;
  document.body.classList.toggle("replaying", isOpen);
  if (isOpen && !replay.srcdoc) replay.srcdoc = new TextDecoder().decode(now("replayPage", 0));
  draw();
  (isOpen ? replay : byId("open")).focus();
}
function choose(sample) {
  byId("sample").value = state.sample = sample;
  draw();
}

const plural = (count, noun) => `${whole(count)} ${noun}${count == 1 ? "" : "s"}`;
function describe() {
  slider.max = lastFrame;
  byId("unit").textContent = film.unit;
  byId("name").textContent = `${film.model}, ${plural(film.parameters, "parameter")}`;
  byId("accuracy").parentNode.hidden = !tracks.accuracy;
  byId("choice").hidden = !film.replays;
  byId("result").hidden = !chosenView();
  const key = (id, sign, color, name) => byId(id).append(element("i", { style: `color: ${color}` }, ` ${sign} `), name);
  if (isClasses && film.limits.length && film.classes.length <= 10) film.classes.forEach((name, k) => key("legend", "●■▲◆▼⬟"[k % 6], classColor(k), name));
  if (film.task == "numbers" && film.view == "plane") film.span.forEach((end, k) => key("legend", "■", k ? BLUE : VERMILION, number(end, 2)));
  if (film.validated) key("curves", "╍", VERMILION, "validation");
  for (const layer of new Set(film.layers.length ? [film.layers[0], film.layers.at(-1)] : [])) key("depths", "━", layer.color, layer.name);
  for (const k of range(film.replays)) {
    const target = isClasses ? `label ${film.classes[film.y[k]] ?? film.y[k]}` : film.y ? `target ${number(film.y[k][0])}` : "";
    byId("sample").append(element("option", { value: k }, `row ${film.rows[k]}${target && ", "}${target}`));
  }
}
function annotate() {
  const some = film.measured < film.total ? `${whole(film.measured)} of ` : "";
  const units = { plane: "A unit shows its activation over the plane.", line: "A unit shows its activation along the input." };
  byId("note").textContent = [
    `The loss is ${film.loss}, on ${some}${plural(film.total, "sample")}, in eval mode.`,
    film.layers.length < film.depth ? `${film.layers.length} of ${film.depth} layers are shown.` : "",
    units[film.view] ?? `A round unit shows its activation for row ${film.rows[state.sample]}.`, "Point at a unit or a weight for more.",
  ].join(" ");
}

function listen() {
  slider.oninput = () => { pause(); seek(+slider.value); };
  byId("play").onclick = () => timer ? pause() : play();
  byId("edges").onchange = draw;
  byId("sample").onchange = (event) => choose(+event.target.value);
  byId("open").onclick = () => showReplay(true);
  byId("close").onclick = () => showReplay(false);
  replay.onload = () => replay.hidden || sendNumbers();
  addEventListener("message", (event) => event.source == replay.contentWindow && event.data == "close" && showReplay(false));
  addEventListener("resize", draw);
  addEventListener("keydown", (event) => {
    if (event.key == "Escape" && !replay.hidden) return showReplay(false);
    if (event.target.matches("select") || event.altKey || event.ctrlKey || event.metaKey) return;
    const frame = { ArrowLeft: state.frame - 1, ArrowRight: state.frame + 1, Home: 0, End: lastFrame }[event.key];
    if (frame !== undefined) { pause(); seek(frame); }
    else if (event.key == " " && !event.target.matches("button")) byId("play").click();
    else return;
    event.preventDefault();
  });

  const nearest = (distances) => distances.indexOf(Math.min(...distances));
  for (const canvas of [byId("loss"), byId("gradients")]) canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    const step = scale([CURVES_LEFT, canvas.clientWidth - CURVES_RIGHT], 0, film.steps.at(-1))(event.offsetX);
    pause();
    seek(nearest(film.steps.map((each) => Math.abs(each - step))));
  };
  byId("view").onclick = ({ offsetX, offsetY }) =>
    spots.length && choose(nearest(spots.map(([x, y]) => Math.hypot(x - offsetX, y - offsetY) || 1e9 * Number.isNaN(y))));
  const net = byId("net"), tip = byId("tip");
  net.onpointerdown = net.onpointermove = (event) => {
    const before = String(state.unit);
    tip.hidden = !(tip.textContent = probeNet(event.offsetX, event.offsetY));
    tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 4)}px`;
    tip.style.top = `${event.clientY + 18}px`;
    if (String(state.unit) != before) draw();
  };
  net.onpointerleave = (event) => {
    if (event.pointerType == "touch") return;  // a finger leaves as soon as it has tapped
    [tip.hidden, state.unit] = [true, null];
    draw();
  };
  addEventListener("scroll", () => { tip.hidden = true; }, true);
}

unpack().then(() => {
  buildNet();
  describe();
  listen();
  pause();
  seek(lastFrame);  // a page that is only looked at, or printed, shows the result
  document.body.dataset.ready = true;
});
