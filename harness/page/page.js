"use strict";
// Text from the report reaches the page only through append(), which makes text nodes.
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const FAULTS = ["wrong", "imprecise", "crash", "timeout", "error"];
const TYPES = ["f64", "f32", "f16", "bf16"], LAYOUTS = ["row-major", "channel-last", "column-major", "other"];
const GRADE_LIMIT = 16, GRADE_SPECIAL = 255, PAGE = 200;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const cells = (tag, ...values) => make("tr", {}, ...values.map((value) => make(tag, {}, value)));
const count = (n) => n.toLocaleString("en");
const digits = (value, n) => (typeof value === "number" ? String(Number(value.toPrecision(n))) : value);
const tone = (verdict) => (verdict === "pass" ? "good" : FAULTS.includes(verdict) ? "bad" : verdict === "inconclusive" ? "unsure" : "faint");
const failed = (c) => FAULTS.includes(c.verdict) || c.fails === true;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

// Failing cells differ from passing ones in lightness too, so that colour vision is not needed.
function colour(grade) {
  if (grade === GRADE_SPECIAL) return "#4a148c";
  if (grade <= GRADE_LIMIT) return `hsl(200 45% ${95 - grade}%)`;
  const depth = Math.min(1, (grade - GRADE_LIMIT) / 64);
  return `hsl(${36 - 36 * depth} 92% ${52 - 16 * depth}%)`;
}

function heatMap(output) {
  const map = output.heat_map;
  const grades = map.grades.map((row) => row.match(/../g).map((hex) => parseInt(hex, 16)));
  const canvas = make("canvas", { width: grades[0].length, height: grades.length });
  const side = Math.min(24, Math.floor(512 / canvas.width));
  canvas.style.width = `${side * canvas.width}px`;
  canvas.style.height = `${Math.min(24, Math.max(side, 8), Math.floor(288 / canvas.height)) * canvas.height}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `Heat map of ${output.output}: ${output.pattern}`);
  const pen = canvas.getContext("2d");
  grades.forEach((row, y) => row.forEach((grade, x) => {
    pen.fillStyle = colour(grade);
    pen.fillRect(x, y, 1, 1);
  }));
  canvas.onmousemove = (event) => {
    const x = Math.floor((event.offsetX / canvas.clientWidth) * canvas.width);
    const y = Math.floor((event.offsetY / canvas.clientHeight) * canvas.height);
    const grade = grades[y]?.[x];
    const error = grade === GRADE_SPECIAL ? "NaN or inf" : `up to ${digits(2 ** ((grade - GRADE_LIMIT) / 4), 2)} times the bound`;
    canvas.title = `from row ${y * map.row_step}, column ${x * map.column_step}: ${error}`;
  };
  const axes = (dims, way) => (dims.length ? [`${dims.join("×")} ${way}`] : []);
  const words = [...axes(output.shape.slice(0, map.split), "down"), ...axes(output.shape.slice(map.split), "across")];
  if (map.row_step * map.column_step > 1) words.push(`the worst of each ${map.row_step}×${map.column_step}`);
  const keys = [[8, "passes"], [17, "just fails"], [48, "250 bounds off"], [80, "65,000 or more"], [GRADE_SPECIAL, "NaN or inf"]];
  const legend = keys.map(([grade, text]) => make("span", {}, make("span", { className: "key", style: `background: ${colour(grade)}` }), text));
  return make("figure", {}, canvas, make("figcaption", {}, words.join(", "), make("div", { className: "row" }, ...legend)));
}

function histogram(output) {
  const bar = (bin) => make("div", {
    className: "bar",
    style: `color: var(--${bin.passes ? "good" : "bad"}); width: ${(10 * bin.count) / output.elements}rem`,
  });
  return make("table", { className: "histogram" }, cells("th", "error / bound", "elements", ""),
    ...output.histogram.map((bin) => cells("td", bin.ratio, count(bin.count), bar(bin))));
}

function showOutput(output) {
  const precision = { f64: 17, f32: 9 }[output.dtype] ?? 6;
  const worst = output.worst.map((e) => cells("td", make("code", {}, `${output.output}[${e.index}]`),
    digits(e.got, precision), digits(e.expected, precision), digits(e.ulps, 3), e.bound.toExponential?.(1) ?? e.bound));
  const table = make("table", {}, cells("th", "worst", "got", "expected", "ulp", "bound"), ...worst);
  return make("section", {},
    make("h3", {}, `${output.output}: ${count(output.failed)} of ${count(output.elements)} elements fail: ${output.pattern}`),
    worst.length ? make("div", { className: "scroll" }, table) : null,
    output.elements > 1 ? make("div", { className: "pictures" }, heatMap(output), histogram(output)) : null);
}

function showDetails(c) {
  const { causes = [], outputs = [] } = c.diagnosis ?? {};
  const note = (label, text, tag = "p") => (text ? make("div", {}, make("span", { className: "faint" }, label), make(tag, {}, text)) : null);
  return make("div", {},
    c.message ? make("p", { className: "message" }, c.message) : null,
    c.vacuous ? make("p", {}, "This pass proves nothing: the output is mostly zero, or its bound is as large as it is.") : null,
    ...causes.map((cause) => make("div", { className: "cause" }, make("b", {}, cause.summary), " ",
      make("code", { className: "faint" }, cause.id), make("div", { className: "faint" }, cause.evidence))),
    outputs.length && !causes.length ? make("p", {}, "Cause unknown: no hypothesis reproduces this output.") : null,
    ...outputs.map(showOutput),
    note("Expected, because", c.expectation), note("Contract", c.contract, "pre"),
    note("Replay", c.replay, "pre"), note("MIOpenDriver", c.miopen, "pre"));
}

function showCase(c, open) {
  const node = make("details", {}, make("summary", {}, make("span", { className: `badge ${tone(c.verdict)}` }, c.verdict),
    make("code", {}, c.case), make("span", { className: "faint" }, [c.cause, c.expectation && "listed"].filter(Boolean).join(", "))));
  const fill = () => node.children.length > 1 || node.append(showDetails(c));
  node.ontoggle = fill;
  node.open = open;
  if (open) fill();
  return node;
}

const filters = {};
let shown = PAGE;

function list() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (c, [field, { value }]) => !value || (value === "failures" && field === "verdict" ? failed(c) : String(c[field]) === value);
  const found = report.cases.filter((c) => Object.entries(filters).every((filter) => fits(c, filter)) &&
    words.every((word) => `${c.case} ${c.cause ?? ""} ${c.message ?? ""}`.toLowerCase().includes(word)));
  const from = byId("cases").children.length;
  byId("cases").append(...found.slice(from, shown).map((c, i) => showCase(c, from + i === 0 && failed(c))));
  byId("count").textContent = `${count(found.length)} of ${count(report.cases.length)} cases`;
  byId("more").hidden = found.length <= shown;
}

function refilter() {
  shown = PAGE;
  byId("cases").replaceChildren();
  list();
}

function choose(values) {
  for (const [field, select] of Object.entries(filters)) select.value = values[field] ?? "";
  byId("search").value = "";
  refilter();
}

function link(text, className, values) {
  const onclick = () => {
    choose(values);
    byId("list").scrollIntoView();
  };
  return make("button", { className, onclick }, text);
}

function showFilters() {
  for (const [field, label] of [["verdict", "verdict"], ["op", "operation"], ["dtype", "type"], ["layout", "layout"], ["group", "failure"]]) {
    const values = [...groupBy(report.cases, (c) => c[field]).keys()].filter((value) => value !== undefined).sort();
    const name = (value) => (field === "group" ? `${value + 1}: ${report.groups[value].cause ?? "no known cause"}` : value);
    if (field === "verdict") values.unshift("failures");
    filters[field] = make("select", { id: field, onchange: refilter, ariaLabel: label }, make("option", { value: "" }, `any ${label}`),
      ...values.map((value) => make("option", { value }, name(value))));
    byId("filters").append(filters[field]);
  }
  byId("search").oninput = refilter;
  byId("more").onclick = () => {
    shown += PAGE;
    list();
  };
}

function showSummary() {
  document.title = byId("title").textContent = [report.backend, report.conclusion].filter(Boolean).join(" – ");
  for (const [verdict, cases] of groupBy(report.cases, (c) => c.verdict))
    byId("summary").append(link(`${count(cases.length)} ${verdict}`, tone(verdict), { verdict }));
  const facts = {
    "stopped": report.stopped, "library version": report.library_version, "device": report.device, "judged on": report.reference,
    "contracts": Object.keys(report.contracts).join("; "), "rule": report.rule, "seed": report.seed,
    "shard": report.shard?.count > 1 ? `${report.shard.index} of ${report.shard.count}, from 0` : "",
    "time": report.seconds ? `${report.seconds} s` : "", "Ulpian": report.ulpian,
  };
  for (const [name, value] of Object.entries(facts))
    if (value || value === 0) byId("about").append(make("dt", {}, name), make("dd", {}, String(value)));
}

function showGroups() {
  report.groups.forEach((group, index) => {
    const example = report.cases[group.example];
    byId("groups").append(make("p", {}, link(group.cause ?? example.verdict, "bad", { group: String(index) }), " ",
      example.diagnosis?.causes[0]?.summary ?? example.message, make("br", {}), make("span", { className: "faint" }, group.title)));
  });
  byId("groups").hidden = report.groups.length === 0;
}

function showMatrix() {
  const used = (dtype, layout) => report.support.some((cell) => cell.dtype === dtype && cell.layout === layout);
  const layouts = TYPES.map((dtype) => [dtype, LAYOUTS.filter((layout) => used(dtype, layout))]).filter(([, names]) => names.length);
  const columns = layouts.flatMap(([dtype, names]) => names.map((layout) => ({ dtype, layout })));
  byId("matrix").append(make("colgroup", {}), ...layouts.map(([, names]) => make("colgroup", { span: names.length })));
  byId("matrix").append(
    make("tr", {}, make("th", {}), ...layouts.map(([dtype, names]) => make("th", { colSpan: names.length }, make("b", {}, dtype)))),
    cells("th", "", ...columns.map(({ layout }) => layout.replace("-major", "").replace("channel-", "ch. "))));
  for (const [op, ofOp] of groupBy(report.support, (cell) => cell.op)) {
    const entry = ({ dtype, layout }) => {
      const cell = ofOp.find((one) => one.dtype === dtype && one.layout === layout);
      if (!cell) return make("td", {});
      const ran = cell.passed + cell.failed + cell.inconclusive;
      const shade = cell.failed ? "bad" : cell.inconclusive ? "unsure" : cell.passed ? "good" : "faint";
      return make("td", {}, link(ran ? `${cell.passed}/${ran}` : "–", shade, { op, dtype, layout }));
    };
    byId("matrix").append(make("tr", {}, make("th", {}, op), ...columns.map(entry)));
  }
}

showFilters();
showSummary();
showGroups();
showMatrix();
choose(report.cases.some(failed) ? { verdict: "failures" } : {});
