// One searched file: its timeline, its matches and the verdicts on them.

import { download, get, request } from "./api.js";
import { $, make, toast } from "./dom.js";
import { Player } from "./player.js";

const playhead = document.createElementNS("http://www.w3.org/2000/svg", "line");
playhead.setAttribute("class", "playhead");
playhead.setAttribute("y2", "100%");

export const player = new Player((seconds) => {
  const x = `${(100 * seconds) / $(".timeline").dataset.seconds}%`;
  for (const end of ["x1", "x2"]) playhead.setAttribute(end, x);
});

let job = null;
let figures = null;
let current = 0;
let turn = 0;
const decisions = [];
let saving = Promise.resolve();

const bar = (match) => $(`.bar[href="#match-${match.number}"]`);

/** Show a message in place of a result. */
export function showNotice(title, message) {
  turn++;
  job = null;
  decisions.length = 0;
  player.close();
  $("#title").textContent = title;
  $("#coverage").textContent = "";
  $("#notice").textContent = message;
  $("#notice").hidden = false;
  $("#result").hidden = $("#report").hidden = true;
}

export async function showResult({ id, name }) {
  showNotice(name, "Loading…");
  const mine = turn;
  const fetched = await Promise.all([get(`jobs/${id}`), get(`jobs/${id}/figures`)]);
  if (mine !== turn) return;
  [job, figures] = fetched;
  $("#report").hidden = false;
  $("#notice").textContent =
    $("#count").textContent === "0"
      ? "The library is empty. Add originals under Library, then drop this file again."
      : "Nothing in this file comes from the library.";
  $("#notice").hidden = job.matches.length > 0;
  $("#result").hidden = job.matches.length === 0;
  // The server draws these, and escapes every name and tag in them.
  $("#timeline").innerHTML = figures.timeline;
  $("#matches").replaceChildren(
    ...figures.matches.map(({ summary }, i) => {
      const row = make("li", { innerHTML: summary, onclick: () => select(i) });
      row.append(make("span", { className: "verdict" }));
      bar(job.matches[i]).onclick = (event) => jump(event, i);
      return row;
    }),
  );
  if (job.matches.length) select(Math.max(0, job.matches.findIndex((match) => !match.verdict)), false);
  else paint();
}

function jump(event, i) {
  event.preventDefault();
  if (i !== current) select(i);
  if (!event.detail) return; // by keyboard
  const { left, width } = $("rect", event.currentTarget).getBoundingClientRect();
  const match = job.matches[i];
  player.seek(((event.clientX - left) / width) * (match.query_end - match.query_start));
}

function select(i, scroll = true) {
  current = i;
  const match = job.matches[i];
  bar(match).parentNode.append(playhead);
  player.open(job, match, figures.matches[i].outlines);
  paint();
  if (!scroll) return;
  for (const part of [bar(match), $("#matches").children[i], $("#player")]) part.scrollIntoView({ block: "nearest" });
}

function paint() {
  job.matches.forEach((match, i) => {
    const row = $("#matches").children[i];
    const states = `${match.verdict ?? ""} ${i === current ? "current" : ""}`;
    row.className = `card ${states}`;
    row.ariaCurrent = i === current;
    $(".verdict", row).textContent = match.verdict ?? "undecided";
    bar(match).setAttribute("class", `bar ${match.weak ? "weak" : ""} ${states}`);
  });
  const verdict = job.matches[current]?.verdict;
  $("#confirm").ariaPressed = verdict === "confirmed";
  $("#dismiss").ariaPressed = verdict === "dismissed";
  const open = job.matches.filter((match) => !match.verdict).length;
  const status = job.matches.length ? [open ? `${open} to review` : "all reviewed"] : [];
  $("#coverage").textContent = [figures.coverage, ...status, ...job.warnings].join(" · ");
}

export function move(by) {
  if (job?.matches[current + by]) select(current + by);
}

/** Show a verdict at once, so that fast typing hits the right match, and save them in order. */
function record(match, verdict) {
  const [before, url] = [match.verdict, `jobs/${job.id}/matches/${match.number}/verdict`];
  match.verdict = verdict;
  paint();
  saving = saving
    .then(() => request(url, { method: "PUT", json: { verdict } }))
    .catch((error) => {
      match.verdict = before;
      if (job) paint();
      toast(`The verdict was not saved. ${error.message}`);
    });
}

export function decide(verdict) {
  const match = job?.matches[current];
  if (!match) return;
  decisions.push([current, match.verdict]);
  record(match, match.verdict === verdict ? null : verdict);
  const later = job.matches.findIndex((other, i) => !other.verdict && i > current);
  const next = later < 0 ? job.matches.findIndex((other) => !other.verdict) : later;
  if (match.verdict && next >= 0) select(next);
}

export function undo() {
  if (!decisions.length) return;
  const [i, verdict] = decisions.pop();
  record(job.matches[i], verdict);
  if (i !== current) select(i);
}

$("#confirm").onclick = () => decide("confirmed");
$("#dismiss").onclick = () => decide("dismissed");
$("#export").onclick = () => saving.then(() => download("verdicts?format=csv", "verdicts.csv"));
$("#report").onclick = async () => {
  const [path, name] = [`jobs/${job.id}/report`, `${job.name}.report.html`];
  $("#report").disabled = true;
  await saving.then(() => download(path, name)).finally(() => ($("#report").disabled = false));
};
