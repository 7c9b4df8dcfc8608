// What the model does with its inputs, and the curves over the run.
let spots = [];  // [x, y] of each sample that can be replayed, as last drawn
const partColor = (index) => film.parts[index % film.parts.length];
const isClasses = film.task == "classes";
const dotSize = () => film.measured > 150 ? 3.3 : film.measured > 20 ? 4 : 7;

function axes(pen, box, across, up, names) {
  const [x, y, width, height] = box, toX = scale(across, x, x + width), toY = scale(up, y + height, y);
  if (names[0] !== null) for (const tick of ticks(across, width / 55)) write(pen, number(tick, 6), toX(tick), y + height + 10, "center", FAINT, 11);
  for (const tick of ticks(up, Math.max(height / 40, 2.5))) write(pen, number(tick, 6), x - 4, toY(tick), "right", FAINT, 11, x - 4);
  outline(pen, box, 4, FRAME);
  return [toX, toY, () => {
    pen.shadowColor = "#fff";
    pen.shadowBlur = 4;
    if (names[0]) write(pen, names[0], x + width - 6, y + height - 10, "right", INK, 13, width - 12);
    write(pen, names[1], x + 6, y + 12, "left", INK, 13, width - 12);
    pen.shadowBlur = 0;
  }];
}
function scatter(pen, points, colorOf) {
  points.forEach(([x, y], at) => marker(pen, x, y, dotSize(), colorOf(at), isClasses ? film.y[at] : 0,
    film.view == "plane" && !isClasses ? FAINT : "#fff"));
  spots = points.slice(0, film.replays);
  spots.forEach(([x, y], at) => {
    pen.beginPath();
    pen.arc(x, y, dotSize() + (at == state.sample ? 5 : 3), 0, 7);
    stroke(pen, INK, at == state.sample ? 2.5 : 0.8);
  });
}
function between(values, offset, side, across, up) {  // a grid's value at a point, each from 0 to 1
  const x = across * (side - 1), y = up * (side - 1), i = Math.min(x | 0, side - 2), j = Math.min(y | 0, side - 2);
  const at = offset + j * side + i, dx = x - i, dy = y - j;
  return (values[at] * (1 - dx) + values[at + 1] * dx) * (1 - dy) + (values[at + side] * (1 - dx) + values[at + side + 1] * dx) * dy;
}

function drawPlane(pen, width, height) {
  const box = [34, 4, width - 36, height - 24], [toX, toY, label] = axes(pen, box, ...film.limits, film.inputs);
  const field = now("field"), [count, side] = tracks.field.shape, colors = film.palette.map(rgb);
  const fine = Math.min(Math.round(Math.min(box[2] * devicePixelRatio, 900 / Math.sqrt(count + 2))), 420);
  const unit = state.unit && tracks[`tiles${state.unit[0]}`] && state.unit, [low, high] = film.span;
  const level = (value) => signed(0.9 * (2 * value - low - high) / (high - low));
  const winners = new Int16Array(fine * fine), leads = new Float32Array(fine * fine);
  for (let at = 0; at < fine * fine; at++) {
    const across = (at % fine + 0.5) / fine, up = 1 - (Math.floor(at / fine) + 0.5) / fine;
    let best = count == 1 ? film.cut : -Infinity, second = -Infinity, winner = 0;
    for (let k = 0; k < count; k++) {
      const value = between(field, k * side * side, side, across, up);
      if (!isClasses || Number.isNaN(value)) { [best, second] = [value, 0]; break; }
      if (value > best) [best, second, winner] = [value, best, count == 1 ? 1 : k];
      else second = Math.max(second, value);
    }
    [winners[at], leads[at]] = [winner, best - second];
  }
  const colorAt = (at) => {
    if (!Number.isFinite(leads[at])) return MISSING;
    if (!isClasses) return level(leads[at]);
    const change = (other) => (winners[other] == winners[at] ? leads[other] : -leads[other]) - leads[at];
    const pixels = leads[at] / Math.hypot(change(at % fine ? at - 1 : at + 1), change(at < fine ? at + fine : at - fine));
    const color = mix(WHITE, colors[winners[at] % colors.length], 0.07 + 0.33 * Math.tanh(leads[at] / film.sure));
    return pixels < 1.3 ? mix(color, [40, 46, 54], Math.min(1.3 - pixels, 0.85)) : color;  // the boundary, antialiased
  };
  clipped(pen, box, 4, () => {
    pen.globalAlpha = unit ? 0.55 : 1;  // so that the samples stand out from it
    unit ? drawUnit(pen, box, ...unit) : raster(pen, box, fine, fine, colorAt, true);
    pen.globalAlpha = 1;
    scatter(pen, film.x.map(([a, b]) => [toX(a), toY(b)]),
      (at) => isClasses ? classColor(film.y[at]) : film.y ? css(level(film.y[at][0])) : INK);
  });
  label();
  return unit ? `${film.layers[unit[0]].name}, unit ${unit[1] + 1}` : isClasses ? "Decision boundary" : `Predicted ${film.output}`;
}

function drawLine(pen, width, height) {
  const upper = tracks.parts ? (height - 30) * 0.58 : height - 24, box = [34, 4, width - 36, upper];
  const names = [tracks.parts ? null : film.inputs[0], isClasses ? "probability" : film.output];
  const [toX, toY, label] = axes(pen, box, film.limits[0], film.span, names), count = tracks.field.shape[0];
  const curve = (values, up) => Array.from(values, (value, at) => [box[0] + box[2] * at / (values.length - 1), up(value)]);
  clipped(pen, box, 4, () => {
    const heights = (at) => !isClasses ? film.y[at] : [count == 1 ? film.y[at] : 1.08];
    if (film.y) {
      if (!isClasses) for (let k = 1; k < count; k++) film.x.forEach(([x], at) => marker(pen, toX(x), toY(film.y[at][k]), dotSize(), classColor(k) + "77", k));
      scatter(pen, film.x.map(([x], at) => [toX(x), toY(heights(at)[0])]),
        (at) => isClasses ? classColor(film.y[at]) : count > 1 ? classColor(0) + "77" : "#9aa4b0");
    }
    for (const k of range(count)) line(pen, curve(item("field", k), toY), count > 1 ? classColor(k) : INK, 2.6);
  });
  label();
  if (tracks.parts) {
    const lower = [34, upper + 10, width - 36, height - 30 - upper], reach = 1.15 * roundUp(largest(now("parts")));
    const [, up, note] = axes(pen, lower, film.limits[0], [-reach, reach], [film.inputs[0], `each unit's part${count > 1 ? " in the first output" : ""}: w · a`]);
    const lit = state.unit?.[0] == film.layers.length - 2 ? state.unit[1] : -1;
    clipped(pen, lower, 4, () => range(tracks.parts.shape[0]).forEach((k) => {
      pen.globalAlpha = lit < 0 || lit == k ? 1 : 0.15;
      line(pen, curve(item("parts", k), up), partColor(k), lit == k ? 3 : 1.6);
    }));
    note();
  }
  return "Fitted curve";
}

function drawImages(pen, width, height) {
  const [count, channels, rows, columns] = tracks.pictures.shape, samples = film.rows.length;
  const pitch = Math.min(width / samples, 44), room = height - pitch - (isClasses ? 44 : 28), ratio = rows / columns;
  const cellFor = (across) => Math.min(width / across, room / Math.ceil(count / across) / ratio);
  const across = range(count).map((k) => k + 1).reduce((best, next) => cellFor(next) > cellFor(best) ? next : best);
  const cell = cellFor(across), gap = 0.08 * cell, top = 4 + (room - Math.ceil(count / across) * cell * ratio) / 2;
  for (const k of range(count)) {
    const box = [(width - across * cell) / 2 + k % across * cell + gap / 2, top + Math.floor(k / across) * cell * ratio + gap / 2, cell - gap, cell * ratio - gap];
    const isLit = state.unit?.[0] === 0 && state.unit[1] == k;
    picture(pen, box, item("pictures", k), [channels, rows, columns]);
    outline(pen, box, 0, isLit ? INK : FRAME, isLit ? 2.5 : 1);
  }
  write(pen, isClasses ? "Some samples, and what the model says" : "Some samples", 0, room + 16, "left");
  spots = range(samples).map((k) => {
    const box = [k * pitch + 1.5, room + 26, pitch - 3, pitch - 3], guess = now("guesses")?.[k];
    thumbnail(pen, box, k);
    outline(pen, box, 2, k == state.sample ? INK : FRAME, k == state.sample ? 2.5 : 1);
    const isRight = guess == film.y?.[k], said = `${guess < 0 ? "?" : film.classes[guess] ?? guess}${isRight ? "" : "✗"}`;
    if (isClasses) write(pen, said, box[0] + box[2] / 2, box[1] + pitch + 8, "center", isRight ? INK : ALARM, 13);
    return [box[0] + box[2] / 2, box[1] + box[2] / 2];
  }).slice(0, film.replays);
  const more = film.layers[0].width > count ? `, ${count} of ${whole(film.layers[0].width)} units` : "";
  return `First layer's ${film.layers[0].kind == "dense" ? "weights" : "kernels"}${more}`;
}

function drawConfusion(pen, width, height) {
  const counts = now("confusion"), classes = film.classes, size = classes.length;
  const cell = Math.min(width - 44, height - 44) / size, left = (width + 40 - cell * size) / 2, most = largest(counts) || 1;
  classes.forEach((name, i) => {
    write(pen, name, left - 6, 4 + (i + 0.5) * cell, "right");
    write(pen, name, left + (i + 0.5) * cell, 15 + size * cell);
    for (const j of range(size)) {
      const count = counts[i * size + j], share = Math.sqrt(count / most);
      pen.fillStyle = css(mix([243, 245, 248], rgb(i == j ? BLUE : VERMILION), share));
      pen.fillRect(left + j * cell, 4 + i * cell, cell - 1, cell - 1);
      if (count && cell > 22) write(pen, `${count}`, left + (j + 0.5) * cell, 4 + (i + 0.5) * cell, "center", share > 0.6 ? "#fff" : INK, clamp(cell / 4, 11, 20));
    }
  });
  write(pen, "what the model says", left + size * cell / 2, 32 + size * cell);
  pen.rotate(-Math.PI / 2);
  write(pen, "label", -4 - size * cell / 2, left - 32);
  return "Samples, by label and answer";
}

function drawGuesses(pen, width, height) {
  const box = [34, 4, width - 36, height - 24], guesses = now("guesses");
  const [toX, toY, label] = axes(pen, box, film.span, film.span, [`true ${film.output}`, "predicted"]);
  clipped(pen, box, 4, () => {
    line(pen, film.span.map((end) => [toX(end), toY(end)]), FRAME, 1.5, [5, 4]);
    scatter(pen, film.y.map(([y], at) => [toX(y), toY(guesses[at])]), () => BLUE);
  });
  label();
  return "Predictions against targets";
}

function chosenView() {
  const byInput = { plane: drawPlane, line: drawLine, image: drawImages }[film.view];
  return byInput ?? (tracks.confusion ? drawConfusion : film.task == "numbers" ? drawGuesses : null);
}
function drawView() {
  if (chosenView()) byId("subject").textContent = chosenView()(...begin(byId("view")));
}

const CURVES_LEFT = 42, CURVES_RIGHT = 10;
function drawCurves(id, series, limits, isLog) {  // each is pale beyond the present frame
  const [pen, width, height] = begin(byId(id)), last = film.steps.at(-1) || 1;
  const box = [CURVES_LEFT, 8, width - CURVES_LEFT - CURVES_RIGHT, height - 26], bottom = box[1] + box[3];
  const toX = scale([0, last], box[0], box[0] + box[2]), toY = scale(limits, bottom, box[1]);
  let levels = ticks(limits, Math.max(box[3] / 22, 2.5));
  if (isLog) levels = levels.filter(Number.isInteger);
  for (const level of levels) {
    line(pen, [[box[0], toY(level)], [box[0] + box[2], toY(level)]], "#e9ecef", 1);
    write(pen, number(isLog ? 10 ** level : level), box[0] - 5, toY(level), "right", FAINT, 11);
  }
  for (const tick of ticks([0, last], box[2] / 45).filter(Number.isInteger))
    write(pen, whole(tick), toX(tick), bottom + 11, toX(tick) > width - 24 ? "right" : "center", FAINT, 11);
  const x = toX(film.steps[state.frame]);
  line(pen, [[x, box[1] - 4], [x, bottom]], FRAME, 1);
  clipped(pen, [0, 2, width, bottom + 2], 0, () => {
    for (const [name, color, dashes] of series) {
      const points = Array.from(tracks[name].values, (value, at) => [toX(film.steps[at]), toY(isLog ? Math.log10(value) : value)]);
      line(pen, points, color + "33", 1.5, dashes);
      line(pen, points.slice(0, state.frame + 1), color, series.length > 2 ? 1.5 : 2, dashes);
      marker(pen, ...points[state.frame], 3.2, color);
    }
  });
}
function drawHistory() {
  const losses = [["loss", INK], ...(film.validated ? [["validation", VERMILION, [5, 3]]] : [])];
  drawCurves("loss", losses, film.losses, film.logarithmic);
  drawCurves("gradients", film.layers.map((layer, k) => [`gradient${k}`, layer.color]), film.decades, true);
}
