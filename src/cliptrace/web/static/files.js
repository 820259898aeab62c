// The files in the side bar: sending them, and following their jobs.

import { get, request, upload } from "./api.js";
import { $, make, toast } from "./dom.js";
import { refreshLibrary } from "./library.js";
import { showNotice, showResult } from "./review.js";

const POLL_MS = { busy: 400, idle: 5000 };
const STATES = { waiting: "Waiting", uploading: "Uploading", queued: "In the queue" };

let jobs = []; // the server's, newest first
let local = []; // files that it does not know of yet, or has refused
let selected = sessionStorage.selected;
let shown = null;
let sending = Promise.resolve();
let timer;
let turn = 0;
const rows = new Map();

const ended = (job) => job.state === "done" || job.state === "failed";
const listed = () => [...local, ...jobs].filter((job) => job.kind === "search" || job.state !== "done");

function status(job) {
  if (job.state === "failed") return "Failed";
  if (job.state === "done") return job.copies ? `${job.copies} ${job.copies > 1 ? "copies" : "copy"}` : "No copies";
  return `${STATES[job.state] ?? { search: "Searching", add: "Adding", remove: "Removing" }[job.kind]}…`;
}

function draw() {
  const all = listed();
  const job = all.find(({ id }) => id === selected) ?? all.find(({ kind }) => kind === "search");
  selected = sessionStorage.selected = job?.id;
  // Rows are kept and changed in place, so that polling does not take the focus away.
  for (const [id, row] of rows) {
    if (all.some((each) => each.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
  all.forEach((each, i) => {
    if (!rows.has(each.id)) {
      const parts = [make("b", {}, each.name), make("small"), make("progress")];
      rows.set(each.id, make("li", {}, make("button", { title: each.name, onclick: () => open(each.id) }, ...parts)));
    }
    const row = rows.get(each.id);
    if ($("#jobs").children[i] !== row) $("#jobs").insertBefore(row, $("#jobs").children[i] ?? null);
    row.className = each.copies ? "found" : each.state;
    row.firstChild.ariaCurrent = each === job;
    $("small", row).textContent = status(each);
    Object.assign($("progress", row), { hidden: ended(each), value: each.progress });
  });
  $("#forget").hidden = !job || !(ended(job) || job.state === "queued");
  const wanted = `${job?.id} ${job?.state}`;
  if (wanted === shown) return;
  shown = wanted;
  if (job?.state === "done") showResult(job);
  else if (job) showNotice(job.name, job.error ?? status(job));
  else showNotice("Check a file", "Drop audio or video anywhere on this page to see what it takes from the library.");
}

export async function refreshFiles() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const fetched = await get("jobs");
    if (mine !== turn) return;
    const changes = (list) => list.filter((job) => job.kind !== "search" && job.state === "done").map(({ id }) => id);
    if (`${changes(fetched)}` !== `${changes(jobs)}`) refreshLibrary();
    jobs = fetched.filter((job) => job.state !== "uploading");
    draw();
  } finally {
    if (mine === turn && !$("#login").open) timer = setTimeout(refreshFiles, POLL_MS[jobs.every(ended) ? "idle" : "busy"]);
  }
}

function open(id) {
  selected = id;
  $("#show-review").click();
  draw();
}

export function moveFile(by) {
  const all = listed();
  const job = all[all.findIndex(({ id }) => id === selected) + by];
  if (!job) return;
  open(job.id);
  rows.get(job.id).scrollIntoView({ block: "nearest" });
}

/** Send files one after the other, to be searched or, with the kind "add", added. */
export function send(files, kind) {
  const entries = files.map(({ name }) => ({ id: `${Math.random()}`, kind, name, state: "waiting", progress: 0 }));
  local.unshift(...entries.toReversed());
  if (kind === "search" && files.length) selected = entries[0].id;
  draw();
  files.forEach((file, i) => (sending = sending.then(() => sendOne(file, entries[i]))));
}

async function sendOne(file, entry) {
  try {
    const { max_upload_bytes: limit, max_queue: queue } = await get("info");
    if (file.size > limit) throw new Error(`${file.name} is larger than the limit of ${limit / 1e6} MB.`);
    while ((await get("jobs")).filter((job) => !ended(job)).length >= queue) {
      await new Promise((resume) => setTimeout(resume, 1000));
    }
    entry.state = "uploading";
    const onProgress = (progress) => {
      entry.progress = progress;
      draw();
    };
    const job = await upload(entry.kind === "add" ? "references" : "search", file, onProgress);
    local = local.filter((other) => other !== entry);
    jobs = [job, ...jobs.filter(({ id }) => id !== job.id)];
    if (selected === entry.id) selected = job.id;
  } catch (error) {
    Object.assign(entry, { state: "failed", error: error.message });
    toast(error.message);
  }
  draw();
  refreshFiles();
}

$("#forget").onclick = async () => {
  if (local.some(({ id }) => id === selected)) local = local.filter(({ id }) => id !== selected);
  else await request(`jobs/${selected}`, { method: "DELETE" });
  await refreshFiles();
};
