// The net, with each layer's gradient and activations beneath it.
let places = [], links = [];  // where the units and the weights were last drawn

const activations = (k) => item(`responses${k}`, state.sample);

function buildNet() {
  byId("columns").style.setProperty("--layers", Math.max(film.layers.length, 1));
  const title = (hint, name = "", about = "") => element("div", { title: hint }, element("b", {}, name), element("span", {}, about));
  byId("titles").append(title("", "input", film.shape.join(" × ")));
  for (const layer of film.layers) {
    byId("titles").append(title(`${layer.path}: ${layer.about}, with weights of shape (${layer.shape.join(", ")})`));
    byId("sizes").append(element("div", {}, element("span", { className: "size" }), element("i", { style: `background: ${layer.color}` })));
    byId("spreads").append(element("div", {},
      element("div", { className: "paper" }, element("canvas")), element("span", { className: "state" })));
  }
}

function placeUnits(height) {  // a column of boxes under each title
  const left = byId("net").getBoundingClientRect().left;
  const cells = [...byId("titles").children].map((cell) => cell.getBoundingClientRect());
  const inputs = film.inputs.length || 1, size = film.shape.reduce((a, b) => a * b, 1);
  const columns = [{ shown: inputs, width: film.inputs.length ? size : 1 }, ...film.layers];
  return columns.map(({ shown, width }, k) => {
    const more = width - shown, room = height - 8 - (more ? 16 : 0), cell = cells[k];
    const hasPictures = film.view && (!k || tracks[`tiles${k - 1}`] || (k == 1 && tracks.pictures));
    const pitch = Math.min(room / shown, hasPictures ? 104 : 52);
    let side = Math.min(pitch * (k ? 0.86 : 0.74), cell.width * (k ? 0.52 : 0.62), hasPictures ? 76 : 26);
    const staggered = Math.min(1.8 * room / (shown + 1), cell.width * 0.24);  // in two files, pictures can be larger
    const isStaggered = hasPictures && side < 30 && staggered > 1.25 * side;
    if (isStaggered) side = staggered;
    const gap = isStaggered ? (room - side) / (shown - 1) : pitch;
    const isNamed = !k && film.inputs.length && !hasPictures;
    const x = isNamed ? cell.right - left - side : cell.left - left + (cell.width - side) / 2;
    const top = 4 + (room - gap * (shown - 1) - side) / 2, shift = (index) => isStaggered * (index % 2 - 0.5) * (side + 3);
    return { more, hasPictures, boxes: range(shown).map((index) => [x + shift(index), top + index * gap, side, side]) };
  });
}

function drawNet() {
  const room = byId("titles").lastChild.clientWidth;
  byId("columns").classList.toggle("compact", room < 54);
  film.layers.forEach((layer, k) => {
    const [name, about] = byId("titles").children[k + 1].children;
    name.textContent = room < 54 ? layer.name.replace(/^layer /, "") : layer.name;
    about.textContent = room < 40 ? layer.width : room < 80 && layer.activation || layer.about;
  });
  const [pen, , height] = begin(byId("net")), kind = byId("edges").value;
  places = placeUnits(height);
  links = [];
  // One scale for all layers, so that a layer with small weights or gradients looks faint.
  const top = Math.max(...film.layers.map((_, k) => largest(now(kind + k))), kind == "weights" ? film.reach : 0) || 1;
  film.layers.forEach((layer, k) => (layer.joined ? drawEdges : drawMatrix)(pen, k, kind, top, height));
  places.forEach(({ boxes, more, hasPictures }, column) => {
    boxes.forEach((box, index) => {
      const radius = hasPictures ? Math.min(box[2] / 6, 6) : box[2] / 2;
      const isLit = state.unit?.[0] == column - 1 && state.unit[1] == index;
      clipped(pen, box, radius, () => {
        pen.fillStyle = "#fff";
        pen.fillRect(...box);
        column ? drawUnit(pen, box, column - 1, index) : drawInput(pen, box, index);
      });
      outline(pen, box, radius, isLit ? INK : "#6e7781", isLit ? 2.5 : 1);
      const [x, y, side] = box, name = film.inputs[index];
      if (column == film.layers.length && isClasses && boxes.length > 1 && film.layers.at(-1).width == film.classes.length)
        write(pen, index + "", x + side + 5, y + side / 2, "left", INK);
      if (column || !film.inputs.length) return;
      if (hasPictures) write(pen, name, x + side / 2, y + side + 10, "center", INK, 13, 2 * x + side);
      else write(pen, name, x - 5, y + side / 2, "right", INK, 12, x - 5);
    });
    const [x, y, side] = boxes.at(-1);
    if (more) write(pen, `+${whole(more)}`, x + side / 2, y + side + 11);
  });
}

function drawEdges(pen, k, kind, top) {
  const values = now(kind + k), from = places[k].boxes, to = places[k + 1].boxes, unit = state.unit;
  const widest = clamp(38 / Math.sqrt(values.length), 2.4, 7);
  const order = range(values.length).sort((a, b) => Math.abs(values[a]) - Math.abs(values[b]));
  for (const at of order) {
    const j = Math.floor(at / from.length), i = at % from.length, value = values[at];
    const [x0, y0] = [from[i][0] + from[i][2], from[i][1] + from[i][2] / 2], [x1, y1] = [to[j][0], to[j][1] + to[j][2] / 2];
    const path = new Path2D(`M${x0} ${y0}C${(x0 + x1) / 2} ${y0} ${(x0 + x1) / 2} ${y1} ${x1} ${y1}`);
    const isFinite = Number.isFinite(value), share = isFinite ? Math.abs(value) / top : 0.2;
    const isAside = unit && !(unit[0] == k && unit[1] == j) && !(unit[0] == k - 1 && unit[1] == i);
    pen.globalAlpha = (0.14 + 0.8 * share ** 0.8) * (isAside ? 0.15 : 1);
    pen.lineWidth = 0.5 + widest * share;
    pen.strokeStyle = !isFinite ? FAINT : value < 0 ? VERMILION : BLUE;
    pen.setLineDash(value < 0 ? [9, 2] : []);
    pen.stroke(path);
    links.push({ path, k, j, i, at });
  }
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}

function drawMatrix(pen, k, kind, top) {  // for a layer whose weights are not edges between two columns
  const [from, to] = [places[k].boxes, places[k + 1].boxes], values = now(kind + k);
  const x0 = Math.max(...from.map(([x, , side]) => x + side)) + 3, x1 = to[0][0] - 3, y = (to[0][1] + to.at(-1)[1] + to[0][2]) / 2;
  line(pen, [[x0, y], [x1, y]], FRAME, 2);
  line(pen, [[x1 - 6, y - 5], [x1, y], [x1 - 6, y + 5]], FRAME, 2);
  if (!k && film.view == "image") return;  // they are the pictures
  const [rows, columns] = tracks[kind + k].shape, shape = film.layers[k].shape;
  const cell = Math.min((x1 - x0 - 22) / columns, 150 / rows, 150 / columns, 26);
  if (cell <= 0) return;
  const box = [(x0 + x1 - cell * columns) / 2 - 2, y - cell * rows / 2, cell * columns, cell * rows];
  const own = kind == "weights" && largest(values) || top;
  raster(pen, box, rows, columns, (at) => signed(values[at] / own), false);
  outline(pen, box, 0, FRAME);
  const caption = shape.length ? shape.join("×") : number(values[0]);
  if (x1 - x0 > 7 * caption.length) write(pen, caption, box[0] + box[2] / 2, box[1] + box[3] + 10);
}

function drawInput(pen, box, index) {
  const [x, y, side] = box;
  if (!film.view && film.inputs.length) {
    pen.fillStyle = css(signed(film.x[state.sample][index] / (largest(film.x.flat()) || 1)));
    pen.fillRect(...box);
  }
  if (film.view == "image") thumbnail(pen, box, state.sample);
  if (film.view == "line") line(pen, [[x, y + side], [x + side, y]], INK, 1.6);
  if (film.view != "plane") return;
  const limits = film.limits[index], value = scale([0, 15], ...limits);
  raster(pen, box, 16, 16, (at) => signed(value(index ? 15 - (at >> 4) : at % 16) / largest(limits)), true);
}

function drawUnit(pen, box, k, index) {
  const [x, y, width, height] = box, name = `tiles${k}`;
  if (now(`isdead${k}`)[index]) return cross(pen, box);
  if (!k && tracks.pictures && !tracks[name]) return picture(pen, box, item("pictures", index), tracks.pictures.shape.slice(1));
  if (!tracks[name]) {
    pen.fillStyle = css(signed(activations(k)[index] / (largest(now(`responses${k}`)) || 1)));
    return pen.fillRect(...box);
  }
  const bytes = item(name, index), [, rows, columns] = tracks[name].shape;
  if (film.view != "line") return raster(pen, box, rows, columns, (at) => SHADES[bytes[at]], film.view == "plane");
  const up = scale([extent(now(name))[0] < 128 ? 1 : 128, 255], y + 0.88 * height, y + 0.12 * height);
  line(pen, [[x, up(128)], [x + width, up(128)]], ZERO, 1);
  const color = tracks.parts && k == film.layers.length - 2 ? partColor(index) : INK;
  line(pen, Array.from(bytes, (byte, at) => [x + width * at / (columns - 1), byte ? up(byte) : NaN]), color, 1.8);
}

function drawGauges() {
  const height = byId("sizes").clientHeight - 22, decades = scale(film.bars, 0, 1);
  film.layers.forEach((layer, k) => {
    const [label, bar] = byId("sizes").children[k + 1].children, size = now(`gradient${k}`);
    const isTight = label.parentNode.clientWidth < 44;
    label.textContent = now(`frozen${k}`) ? "frozen" : isTight && size > 0 && size < 0.01 ? size.toExponential(0) : number(size, isTight ? 1 : 2);
    bar.style.height = `${size > 0 ? height * clamp(decades(Math.log10(size)), 0.02, 1) : 0}px`;

    const cell = byId("spreads").children[k + 1], note = cell.lastChild, isNarrow = cell.clientWidth < 104;
    const dead = now(`dead${k}`), saturated = Math.round(100 * now(`saturated${k}`));
    const isHidden = k < film.layers.length - 1, isStuck = isHidden && saturated >= 50;
    note.textContent = dead ? (isNarrow ? `${dead} dead` : `${dead} of ${layer.width} dead`)
      : isStuck ? `${saturated}% ${isNarrow ? "sat." : "saturated"}` : `${isNarrow ? "sd" : "spread"} ${number(now(`spread${k}`), 2)}`;
    if (isTight) note.textContent = dead ? `${dead}✗` : "";
    note.title = `${dead} dead, standard deviation ${number(now(`spread${k}`))}`;
    note.classList.toggle("bad", dead > 0);
    drawSpread(cell.querySelector("canvas"), k);
  });
}

function drawSpread(canvas, k) {  // a histogram on its side, mirrored
  const [pen, width, height] = begin(canvas), [low, high] = now(`ends${k}`), counts = now(`counts${k}`);
  if (!Number.isFinite(low + high)) return write(pen, "NaN", width / 2, height / 2, "center", ALARM);
  const limits = [...now(`axis${k}`)], up = scale(limits, height - 8, 8), half = Math.min(width * 0.27, 44);
  const before = k && now(`axis${k - 1}`), isRepeated = before && limits.every((end, at) => end == before[at]);
  for (const level of new Set([...limits, 0])) {
    line(pen, [[width / 2 - half, up(level)], [width / 2 + half, up(level)]], "#dfe3e8", 1);
  }
  const most = largest(counts), thickness = Math.max((up(low) - up(high)) / counts.length, 1.5);
  pen.fillStyle = film.layers[k].color;
  counts.forEach((share, bin) => {
    const reach = half * Math.sqrt(share / most), y = up(low + (high - low) * (bin + 0.5) / counts.length);
    pen.fillRect(width / 2 - reach, y - thickness / 2 - 0.3, 2 * reach, thickness + 0.6);
  });
  if (isRepeated && width < 130) return;
  for (const level of limits) {
    const text = number(level, 1);
    write(pen, text, Math.max(width / 2 - half - 3 - 7.5 * text.length, 0), up(level), "left", FAINT, 11);
  }
}

function probeNet(x, y) {  // light the unit at a point, and say what is there
  state.unit = null;
  for (const [k, layer] of film.layers.entries()) {
    const index = places[k + 1].boxes.findIndex(([left, top, side]) => x >= left && x <= left + side && y >= top && y <= top + side);
    if (index < 0) continue;
    state.unit = [k, index];
    const about = now(`isdead${k}`)[index] ? "dead: 0 for every sample" : `a = ${number(activations(k)[index])} for row ${film.rows[state.sample]}`;
    return `${layer.name}, unit ${index + 1}\n${about}`;
  }
  const pen = scratch.getContext("2d");
  pen.lineWidth = 6;
  const link = links.findLast(({ path }) => pen.isPointInStroke(path, x, y));
  if (!link) return "";
  const { k, j, i, at } = link, from = k ? `unit ${i + 1}` : film.inputs[i];
  return `${film.layers[k].name}, from ${from} to unit ${j + 1}\n`
    + `w = ${number(now(`weights${k}`)[at])}   ∂C/∂w = ${number(now(`slopes${k}`)[at])}`;
}
