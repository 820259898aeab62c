// Calls to the server. The token stays in this tab and travels only in a header.

import { $, make } from "./dom.js";

const UNREACHABLE = "The server does not answer.";

if (location.hash.startsWith("#token=")) {
  sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

$("#login form").onsubmit = () => {
  sessionStorage.token = $("#token").value;
  location.reload();
};

const credentials = () => (sessionStorage.token ? { Authorization: `Bearer ${sessionStorage.token}` } : {});

function refusal(status, body) {
  if (status === 401) $("#login").showModal();
  const said = [body?.error, body?.detail].find((text) => typeof text === "string");
  const message = status === 401 ? "The token is missing or wrong." : (said ?? `The server answered ${status}.`);
  return Object.assign(new Error(message), { status });
}

export async function request(path, { json, ...options } = {}) {
  const headers = { ...credentials(), ...(json && { "Content-Type": "application/json" }) };
  const body = json && JSON.stringify(json);
  const response = await fetch(`api/${path}`, { ...options, headers, body }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(UNREACHABLE);
  });
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return response;
}

export const get = async (path) => (await request(path)).json();

/** Resolves to the job. Unlike fetch, XMLHttpRequest tells how far an upload has come. */
export function upload(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", `api/${path}?${new URLSearchParams({ name: file.name })}`);
    for (const header of Object.entries(credentials())) sending.setRequestHeader(...header);
    sending.responseType = "json";
    sending.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    sending.onerror = () => reject(new Error(`${file.name} could not be sent. Is it a folder, or is the server off?`));
    sending.onload = () =>
      sending.response?.id ? resolve(sending.response) : reject(refusal(sending.status, sending.response));
    sending.send(file);
  });
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
