// Plays both sides of a match in step. The query leads, and the reference follows it.

import { request } from "./api.js";
import { $, baseName, clock } from "./dom.js";

const JUMP_S = 0.25; // a smaller lag is made up by playing a little faster or slower
const SOURCES = { thumbnails: " · offline, stored thumbnails", spectrogram: " · spectrogram" };

class Side {
  constructor(name, field) {
    Object.assign(this, { name, field, figure: $(`#${name}`), ready: false });
    this.video = $("video", this.figure);
  }

  start = (match) => match[`${this.field}_start`];
  seconds = (match) => match[`${this.field}_end`] - this.start(match);

  clear(message) {
    this.ready = false;
    this.video.pause();
    $(".screen p", this.figure).textContent = message;
    $(".frame", this.figure).hidden = true;
  }

  async show({ blob, source }, label) {
    URL.revokeObjectURL(this.video.src);
    this.video.src = URL.createObjectURL(blob);
    await new Promise((resolve, reject) => {
      this.video.onloadeddata = resolve;
      this.video.onerror = () => reject(new Error("This browser cannot play H.264."));
    });
    this.ready = true;
    const frame = $(".frame", this.figure);
    frame.style.setProperty("--aspect", this.video.videoWidth / this.video.videoHeight);
    frame.hidden = false;
    $(".screen p", this.figure).textContent = "";
    $("figcaption span", this.figure).textContent = label + (SOURCES[source] ?? "");
  }
}

export class Player {
  #sides = [new Side("query", "query"), new Side("reference", "ref")];
  #clips = new Map();
  #abort = new AbortController();
  #match = null;
  #part = null;
  #loading = false;
  #turn = 0;
  #position = 0;
  #playing = false;

  /** `onTime` is called with the moment of the query that is on screen. */
  constructor(onTime) {
    this.onTime = onTime;
    $("#play").onclick = () => this.toggle();
    $("#listen").onclick = () => this.swapSound();
    $("#position").oninput = (event) => this.seek(event.target.valueAsNumber);
    for (const side of this.#sides) $(".screen", side.figure).onclick = () => this.toggle();
    const lead = this.#sides[0].video;
    lead.onended = () => this.seek(((this.#part + 1) % this.#match.parts) * this.#partSeconds + 1e-6);
    lead.ontimeupdate = () => this.#follow();
    setInterval(() => this.#follow(), 50);
  }

  get #seconds() { return this.#sides[0].seconds(this.#match); }
  get #partSeconds() { return this.#seconds / this.#match.parts; }
  get #speed() { return this.#sides[1].seconds(this.#match) / this.#seconds; }

  /** `outlines` is the server's markup for the matched region of each side. */
  open(job, match, outlines) {
    this.close();
    this.#match = { ...match, url: `jobs/${job.id}/matches/${match.number}` };
    $("#position").max = this.#seconds;
    this.#sides.forEach((side, i) => {
      side.label = i ? `Reference: ${baseName(match.ref_id)}` : `This file: ${job.name}`;
      $("figcaption span", side.figure).textContent = side.label;
      $(".frame div", side.figure).innerHTML = outlines[i];
      side.clear("Preparing…");
    });
    return this.seek(0);
  }

  close() {
    this.#abort.abort();
    this.#abort = new AbortController();
    this.#clips.clear();
    this.#turn++;
    this.#match = this.#part = null;
    for (const side of this.#sides) side.clear("");
  }

  toggle(playing = !this.#playing) {
    this.#playing = playing;
    $("#play span").textContent = playing ? "Pause" : "Play";
    if (!playing) this.#follow(true);
    this.#settle();
  }

  swapSound() {
    for (const { video } of this.#sides) video.muted = !video.muted;
    $("#listen span").textContent = `Sound: ${this.#sides[0].video.muted ? "reference" : "this file"}`;
  }

  step(seconds) { return this.seek(this.#position + seconds); }

  async seek(seconds) {
    if (!this.#match) return;
    this.#position = Math.max(0, Math.min(seconds, this.#seconds - 0.05));
    this.#showTime();
    const part = Math.floor(this.#position / this.#partSeconds);
    if (part !== this.#part) await this.#load(part);
    this.#settle();
  }

  async #load(part) {
    const turn = ++this.#turn;
    [this.#part, this.#loading] = [part, true];
    for (const { video } of this.#sides) video.pause();
    await Promise.all(
      this.#sides.map(async (side) => {
        try {
          const clip = await this.#clip(side, part);
          if (turn === this.#turn) await side.show(clip, side.label);
        } catch (error) {
          if (turn === this.#turn) side.clear(`No preview: ${error.message}`);
        }
      }),
    );
    if (turn !== this.#turn) return;
    this.#loading = false;
    // Hold only this part and the next, which is fetched ahead.
    const wanted = [part, (part + 1) % this.#match.parts];
    for (const key of this.#clips.keys()) if (!wanted.includes(parseInt(key))) this.#clips.delete(key);
    for (const side of this.#sides) this.#clip(side, wanted[1]).catch(() => {});
  }

  #clip(side, part) {
    const key = `${part} ${side.name}`;
    if (!this.#clips.has(key)) {
      const url = `${this.#match.url}/${side.name}.mp4?part=${part}`;
      const read = async (response) => ({ source: response.headers.get("Picture-Source"), blob: await response.blob() });
      this.#clips.set(key, request(url, { signal: this.#abort.signal }).then(read));
    }
    return this.#clips.get(key);
  }

  /** Put both sides at the position, playing or paused. */
  #settle() {
    if (!this.#match || this.#loading) return;
    const within = this.#position - this.#part * this.#partSeconds;
    this.#sides.forEach(({ video, ready }, i) => {
      if (!ready) return;
      video.currentTime = within * (i ? this.#speed : 1);
      if (this.#playing) video.play().catch(() => {}); // rejected when a pause overtakes it
      else video.pause();
    });
  }

  #follow(force = false) {
    const [lead, other] = this.#sides;
    if (!(this.#playing || force) || this.#loading || !lead.ready) return;
    this.#position = this.#part * this.#partSeconds + lead.video.currentTime;
    this.#showTime();
    if (!other.ready || other.video.seeking || lead.video.seeking) return;
    const lag = lead.video.currentTime * this.#speed - other.video.currentTime;
    if (Math.abs(lag) > JUMP_S) other.video.currentTime += lag;
    const nudge = Math.abs(lag) < 0.02 || Math.abs(lag) > JUMP_S ? 0 : Math.sign(lag) * 0.08;
    other.video.playbackRate = Math.min(8, Math.max(0.125, this.#speed * (1 + nudge)));
  }

  #showTime() {
    $("#position").value = this.#position;
    this.#sides.forEach((side, i) => {
      $("time", side.figure).textContent = clock(side.start(this.#match) + this.#position * (i ? this.#speed : 1));
    });
    this.onTime(this.#match.query_start + this.#position);
  }
}
