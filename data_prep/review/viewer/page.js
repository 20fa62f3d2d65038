// Everything from the server is set as text or as a numeric attribute, never as markup.
const $ = (id) => document.getElementById(id);
const percent = (fraction, digits = 3) => `${(100 * fraction).toFixed(digits)}%`;
let counts = {};

async function call(path, method = "GET") {
  const answer = await (await fetch(path, { method })).json();
  if (answer.error) throw new Error(answer.error);
  return answer;
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function* drawMarks(marks) {
  const labels = new Map(); // Marks at one place share a label.
  for (const { box, paths, label } of marks) {
    if (box) {
      const [x, y, width, height] = [box[0], box[1], box[2] - box[0], box[3] - box[1]].map((v) => percent(v));
      yield shape("rect", { x, y, width, height });
    }
    for (const path of paths.filter((points) => points.length)) {
      const places = path.map((point) => point.map((v) => percent(v)));
      for (const [number, [x2, y2]] of places.entries()) {
        const [x1, y1] = places[Math.max(0, number - 1)];
        yield shape("line", { x1, y1, x2, y2 });
        yield shape("circle", { cx: x2, cy: y2, r: 3, class: "dot" });
      }
      yield shape("circle", { cx: places[0][0], cy: places[0][1], r: 11 });
      const key = places[0].join(" ");
      labels.set(key, [...(labels.get(key) ?? []), label]);
    }
  }
  for (const [key, names] of labels) {
    const [x, y] = key.split(" ");
    yield shape("text", { x, y, dx: 13, dy: -9 }, names.join(", "));
  }
}

function drawPart(part, base) {
  if (!("image" in part)) {
    const name = part.name === null ? [] : [element("b", {}, part.name)];
    return element("span", { className: part.style }, ...name, part.text);
  }
  const path = `${base}/${part.image}`;
  const image = element("img", { loading: "lazy", alt: "screenshot", src: path });
  const layers = ["truth", "plain"].map((style) =>
    shape("svg", { class: style }, ...drawMarks(part.marks.filter((mark) => mark.style === style))));
  const frame = element("div", { className: "frame" }, image, ...layers);
  image.onerror = () => call(path).catch((error) => frame.replaceWith(problem(error)));
  return element("figure", {}, frame, element("figcaption", {}, part.caption));
}

const problem = (error) => element("p", { className: "error" }, error.message);

function here() {
  const [name, number] = location.hash.slice(1).split("/");
  const tab = Object.hasOwn(counts, name) ? name : Object.keys(counts)[0];
  return { tab, number: Math.max(1, parseInt(number) || 1) };
}

function go(number) {
  const { tab } = here();
  location.hash = `${tab}/${Math.max(1, Math.min(number, counts[tab] ?? number))}`;
}

function drawHeader() {
  const { tab, number } = here();
  const links = Object.keys(counts).map((name) =>
    element("a", { href: `#${name}/1`, ariaCurrent: name === tab ? "page" : null }, name));
  $("tabs").replaceChildren(...links);
  if (document.activeElement !== $("number")) $("number").value = number;
  $("count").textContent = counts[tab] === null ? "(counting)" : `of ${counts[tab].toLocaleString("en")}`;
  $("audit").hidden = tab !== "audit";
}

function drawRate({ right, marked, interval, marks }) {
  const [low, high] = interval.map((end) => percent(end, 1));
  $("rate").textContent = marked
    ? `${right} of ${marked} right: ${percent(right / marked, 1)} (95% interval ${low} to ${high})`
    : "A random sample. Mark each record in turn.";
  $("right").ariaPressed = marks[here().number - 1] === true;
  $("wrong").ariaPressed = marks[here().number - 1] === false;
}

async function draw() {
  const { tab, number } = here();
  const [base, asked] = [`${tab}/${number - 1}`, location.hash];
  drawHeader();
  delete $("page").dataset.shown;
  try {
    const [page, rate] = await Promise.all([call(base), tab === "audit" && call("rate")]);
    if (asked !== location.hash) return;
    const sections = page.sections.map(({ title, style, parts }) =>
      element("section", { className: style }, element("h2", {}, title), ...parts.map((p) => drawPart(p, base))));
    $("page").replaceChildren(element("h1", {}, page.title), ...sections);
    $("page").dataset.shown = base;
    if (rate) drawRate(rate);
    scrollTo(0, 0);
  } catch (error) {
    if (asked === location.hash) $("page").replaceChildren(problem(error));
  }
}

async function mark(verdict) {
  const { tab, number } = here();
  if (tab !== "audit" || $("page").dataset.shown !== `audit/${number - 1}`) return; // Only what is on the screen.
  try {
    drawRate(await call(`audit/${number - 1}/${verdict}`, "POST"));
    go(number + 1);
  } catch (error) {
    $("rate").textContent = `Not saved: ${error.message}`;
  }
}

async function count() {
  const { title, tabs } = await call("tabs");
  counts = tabs;
  $("path").textContent = title;
  drawHeader();
  if (Object.values(tabs).includes(null)) setTimeout(count, 500);
}

$("previous").onclick = () => go(here().number - 1);
$("next").onclick = () => go(here().number + 1);
$("right").onclick = () => mark("right");
$("wrong").onclick = () => mark("wrong");
$("number").onchange = () => {
  go($("number").valueAsNumber || 1);
  $("number").blur();
};
addEventListener("hashchange", draw);
addEventListener("keydown", (event) => {
  const id = { ArrowLeft: "previous", ArrowRight: "next", r: "right", w: "wrong" }[event.key];
  if (id && event.target !== $("number") && !(event.ctrlKey || event.metaKey || event.altKey)) $(id).click();
});
await count();
draw();
