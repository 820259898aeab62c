// Tabs, dropped files and keys.

import { $, toast } from "./dom.js";
import { moveFile, refreshFiles, send } from "./files.js";
import { refreshLibrary } from "./library.js";
import { decide, move, player, undo } from "./review.js";

const inLibrary = () => !$("#library").hidden;

function showTab(library) {
  $("#library").hidden = $("#show-review").ariaPressed = !library;
  $("#review").hidden = $("#show-library").ariaPressed = library;
  $("#choose-label").textContent = library ? "Drop originals to add" : "Drop files to check";
  if (!library) return;
  player.toggle(false);
  refreshLibrary();
}

const take = (files) => send([...files], inLibrary() ? "add" : "search");

$("#show-review").onclick = () => showTab(false);
$("#show-library").onclick = () => showTab(true);
$("#show-keys").onclick = () => $("#keys").showModal();
$("#choose").onclick = () => $("#files").click();
$("#files").onchange = ({ target }) => {
  take(target.files);
  target.value = "";
};

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files);
  });
}

// A clicked button gives the focus back, so that Space plays and does not press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());

const ANYWHERE = {
  o: () => $("#files").click(),
  l: () => showTab(!inLibrary()),
  "?": () => $("#keys").showModal(),
};
const REVIEWING = {
  j: () => move(1),
  k: () => move(-1),
  n: () => moveFile(1),
  p: () => moveFile(-1),
  c: () => decide("confirmed"),
  d: () => decide("dismissed"),
  u: undo,
  s: () => player.swapSound(),
  " ": () => player.toggle(),
  arrowleft: ({ shiftKey }) => player.step(shiftKey ? -0.04 : -1),
  arrowright: ({ shiftKey }) => player.step(shiftKey ? 0.04 : 1),
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const action = ANYWHERE[key] ?? (inLibrary() ? null : REVIEWING[key]);
  const typing = event.target.matches("input:not([type=range])") || $("dialog[open]");
  const pressing = key === " " && event.target.matches("button");
  if (!action || typing || pressing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!(event.repeat && "cd".includes(key))) action(event); // a held key must not judge match after match
});

addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message);
  if (event.reason.status) event.preventDefault(); // a refusal, not a fault of the page
});

refreshFiles();
refreshLibrary();
