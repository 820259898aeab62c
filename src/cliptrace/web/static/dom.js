// Small helpers for the page.

export const $ = (selector, within = document) => within.querySelector(selector);

/** An element with these properties and children. Strings become text, never markup. */
export function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const minutes = Math.floor(tenths / 600);
  const lead = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}`;
  return `${lead}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const baseName = (path) => path.split(/[/\\]/).pop();

let fading;
export function toast(message) {
  $("#toast").textContent = message;
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").textContent = ""), 2000 + 50 * message.length);
}
