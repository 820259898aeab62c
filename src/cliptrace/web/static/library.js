// The list of references.

import { get, request } from "./api.js";
import { $, baseName, clock, make, toast } from "./dom.js";

let turn = 0;

export async function refreshLibrary() {
  const mine = ++turn;
  const q = $("#filter").value;
  const { total, references } = await get(`references?${new URLSearchParams({ q, limit: 200 })}`);
  if (mine !== turn) return;
  if (!q) $("#count").textContent = total;
  const more = total > references.length ? `; the newest ${references.length} are shown` : "";
  $("#library-size").textContent = `${total} reference${total === 1 ? "" : "s"}${more}. Drop originals here to add them.`;
  $("#references").replaceChildren(...references.map(row));
}

function row(reference) {
  const name = baseName(reference.ref_id);
  const tags = Object.entries(reference.tags).map((pair) => make("span", { className: "chip" }, pair.join(": ")));
  const remove = async () => {
    if (!confirm(`Remove ${name} from the library?`)) return;
    const job = await (await request(`references/${reference.sha256}?wait=5`, { method: "DELETE" })).json();
    toast(job.state === "done" ? `Removed ${name}.` : `${name} will be removed after the jobs before it.`);
    await get(`jobs/${job.id}?wait=3600`);
    await refreshLibrary();
  };
  const cells = [
    make("b", { title: reference.paths.join("\n") }, name),
    clock(reference.seconds),
    make("div", { className: "chips" }, ...tags),
    reference.ignored.map((range) => range.map(clock).join("–")).join(", "),
    make("button", { onclick: remove, ariaLabel: `Remove ${name}` }, "Remove"),
  ];
  return make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
}

$("#filter").oninput = refreshLibrary;
