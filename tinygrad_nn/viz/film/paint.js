// The film's numbers, and the small tools that every panel draws with.
const byId = (id) => document.getElementById(id);
const film = JSON.parse(byId("film").textContent), tracks = {};
const { INK, FAINT, BLUE, VERMILION, ALARM, ZERO, FRAME } = film.colors;
const state = { frame: 0, sample: 0, unit: null };  // `unit` is [layer, index], under the pointer

async function unpack() {  // the reverse of `_packed` in page.py
  const zipped = Uint8Array.from(atob(film.bytes), (letter) => letter.charCodeAt(0));
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("deflate"));
  const changes = new Uint8Array(await new Response(stream).arrayBuffer());
  let next = 0;
  for (const [name, size, [frames, ...shape]] of film.index) {
    const each = shape.reduce((a, b) => a * b, 1), bytes = new Uint8Array(frames * each * size);
    for (let plane = 0; plane < size; plane++)
      for (let i = 0; i < frames * each; i++)
        bytes[i * size + plane] = changes[next++] + (i < each ? 0 : bytes[(i - each) * size + plane]);
    const Type = { 1: Uint8Array, 4: Float32Array, 8: Float64Array }[size];
    tracks[name] = { shape, each, values: new Type(bytes.buffer) };
  }
}
function now(name, frame = state.frame) {
  const track = tracks[name];
  if (!track) return undefined;
  const { shape, each, values } = track;
  return shape.length ? values.subarray(frame * each, (frame + 1) * each) : values[frame];
}
function item(name, index, frame = state.frame) {  // along the first axis
  const each = tracks[name].each / tracks[name].shape[0];
  return now(name, frame).subarray(index * each, (index + 1) * each);
}

const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const scale = ([from, to], start, end) => (value) => start + (end - start) * (value - from) / (to - from);
function extent(values) {  // of the finite ones
  let low = Infinity, high = -Infinity;
  for (const value of values) if (Number.isFinite(value)) { low = Math.min(low, value); high = Math.max(high, value); }
  return [low, high];
}
function largest(values) {
  const [low, high] = extent(values);
  return Math.max(-low, high, 0);
}
function roundUp(value) {  // to 1, 2 or 5 times a power of ten
  if (!(value > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value * (1 - 1e-9));
}
function number(value, digits = 3) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "∞").replace("-", "−");
  const size = Math.abs(value), isPlain = !size || (size >= 1e-3 && size < 1e5);
  const text = isPlain ? String(+value.toPrecision(digits)) : value.toExponential(Math.min(digits - 1, 1));
  return text.replace(".0e", "e").replace("e+", "e").replaceAll("-", "−");
}
const whole = (value) => value.toLocaleString("en");
function ticks([low, high], most) {
  const gap = roundUp((high - low) / most), first = Math.ceil(low / gap);
  return range(Math.max(Math.floor(high / gap) - first + 1, 0)).map((k) => (first + k) * gap);
}

const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const mix = (from, to, share) => [
  from[0] + (to[0] - from[0]) * share, from[1] + (to[1] - from[1]) * share, from[2] + (to[2] - from[2]) * share];
const css = (color) => `rgb(${color.map(Math.round)})`;
const WHITE = [255, 255, 255], MISSING = rgb(ZERO);
const SHADES = film.shades.map(rgb);  // for the bytes of `shades` in pictures.py
const signed = (share) => SHADES[Number.isNaN(share) ? 0 : 128 + Math.round(127 * clamp(share, -1, 1))];
const classColor = (index) => film.palette[index % film.palette.length];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
function begin(canvas) {  // a blank canvas, in CSS pixels
  const width = canvas.clientWidth, height = canvas.clientHeight, pen = canvas.getContext("2d");
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  pen.lineJoin = "round";
  return [pen, width, height];
}
function write(pen, text, x, y, align = "center", color = FAINT, size = 12, room = undefined) {
  Object.assign(pen, { textAlign: align, fillStyle: color, font: `${size}px system-ui, sans-serif` });
  while (text.length > 2 && pen.measureText(text).width > room) text = text.slice(0, -2) + "…";
  pen.fillText(text, x, y);
}
function stroke(pen, color, width, dashes = []) {
  Object.assign(pen, { strokeStyle: color, lineWidth: width });
  pen.setLineDash(dashes);
  pen.stroke();
  pen.setLineDash([]);
}
function line(pen, points, color, width, dashes) {  // with a gap wherever a point is not finite
  pen.beginPath();
  let isDown = false;
  for (const [x, y] of points) {
    const isFinite = Number.isFinite(x + y);
    if (isFinite) pen[isDown ? "lineTo" : "moveTo"](x, clamp(y, -1e4, 1e4));
    isDown = isFinite;
  }
  stroke(pen, color, width, dashes);
}
function marker(pen, x, y, radius, color, kind = 0, edge = "#fff") {  // classes differ in shape too
  const corners = [0, 4, 3, 4, 3, 5][kind % 6], turn = [0, 0.5, 0, 0, 0.5, 0][kind % 6];
  pen.beginPath();
  if (!corners) pen.arc(x, y, radius, 0, 7);
  for (const corner of range(corners)) {
    const angle = 2 * Math.PI * (corner + turn) / corners, reach = radius * (corners == 3 ? 1.4 : 1.25);
    pen.lineTo(x + reach * Math.sin(angle), y - reach * Math.cos(angle));
  }
  pen.closePath();
  pen.fillStyle = color;
  pen.fill();
  stroke(pen, edge, 0.9);
}
const scratch = document.createElement("canvas");
function raster(pen, [x, y, width, height], rows, columns, colorAt, isSmooth) {
  const image = new ImageData(columns, rows), pixels = image.data.fill(255);
  for (let at = 0; at < rows * columns; at++) {
    const color = colorAt(at);
    for (let part = 0; part < 3; part++) pixels[4 * at + part] = color[part];
  }
  Object.assign(scratch, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = isSmooth;
  pen.drawImage(scratch, x, y, width, height);
}
function picture(pen, box, bytes, [channels, rows, columns], colors = SHADES) {
  const each = rows * columns;
  raster(pen, box, rows, columns,
    (at) => channels == 3 ? [bytes[at], bytes[each + at], bytes[2 * each + at]] : colors[bytes[at]], false);
}
const GREYS = range(256).map((level) => [255 - level, 255 - level, 255 - level]);
const thumbnail = (pen, box, sample) => picture(pen, box, now("thumbnails", sample), tracks.thumbnails.shape, GREYS);
function clipped(pen, box, radius, draw) {
  pen.save();
  pen.beginPath();
  pen.roundRect(...box, radius);
  pen.clip();
  draw();
  pen.restore();
}
function outline(pen, box, radius, color, width = 1) {
  pen.beginPath();
  pen.roundRect(...box, radius);
  stroke(pen, color, width);
}
function cross(pen, [x, y, width, height]) {  // the mark of a dead unit
  pen.fillStyle = "#e9ecef";
  pen.fillRect(x, y, width, height);
  for (const [from, to] of [[0.3, 0.7], [0.7, 0.3]])
    line(pen, [[x + from * width, y + 0.3 * height], [x + to * width, y + 0.7 * height]], ALARM, 2);
}
