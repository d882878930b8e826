// A reader's work in one editor, in localStorage under "triton-measured:KIND:NAME":
//
//   { "format": 1, "code": "…", "solved": false, "earlier": [{ "code": "…", "why": "…", "at": 0 }] }
//
//   KIND      NAME
//   exercise  its folder
//   lesson    the page's address and the driver, as in "model/masks/copy_blocks"
//   example   the playground's driver, or a shared link's fragment
//
// `code` is null while the original is untouched. `earlier` is code that was replaced, oldest first,
// and `at` counts ms since 1970. Only an exercise is ever `solved`.
// A new format needs a migration here, and a sample beside tests/site/drafts-format-1.json.
"use strict";

window.Draft = class Draft {
  static FORMAT = 1;

  code = null;
  solved = false;
  earlier = [];
  problem = ""; // "unavailable", "full", "damaged" or "newer"; the work then lives only in this tab
  raw = null; // what was stored when we last looked
  #storedCode; // as this tab last read or wrote it

  constructor(kind, name) {
    this.key = `triton-measured:${kind}:${name}`;
    this.code = this.#storedCode = this.refresh()?.code ?? null;
  }

  // Another tab wrote, or this page came back from the browser's history.
  static onOutsideChange(listener) {
    addEventListener("storage", listener);
    addEventListener("pageshow", (event) => event.persisted && listener(event));
  }

  // Takes in what other tabs have solved or kept, and returns what is stored if it can be read.
  refresh() {
    const stored = this.#read();
    this.solved ||= stored?.solved ?? false;
    for (const { code, why, at } of stored?.earlier ?? []) this.keep(code, why, at);
    return stored;
  }

  keep(code, why, at = Date.now()) {
    if (code !== null && !this.earlier.some((version) => version.code === code)) this.earlier.push({ code, why, at });
  }

  // Writes only over what it can read. Returns whether it had to set aside another tab's code.
  save() {
    const theirs = this.refresh()?.code ?? null;
    if (this.problem) return false;
    const clashed = ![null, this.#storedCode, this.code].includes(theirs);
    if (clashed) this.keep(theirs, "other-tab");
    const { code, solved, earlier } = this;
    try {
      localStorage.setItem(this.key, JSON.stringify({ format: Draft.FORMAT, code, solved, earlier }));
      this.#storedCode = code;
    } catch (error) {
      this.problem = error.name === "QuotaExceededError" ? "full" : "unavailable";
    }
    return clashed;
  }

  // Takes in code that was stored as plain text under `key`, which goes once the code is safe here.
  adopt(key) {
    const code = this.problem === "unavailable" ? null : localStorage.getItem(key);
    if (code === null) return;
    if (this.code === null) this.code = code;
    else if (this.code !== code) this.keep(code, "other-tab");
    this.save();
    if (!this.problem) localStorage.removeItem(key);
  }

  // Moves damaged data to a key of its own, so that saving can go on.
  setAside() {
    this.refresh();
    try {
      if (this.problem === "damaged") {
        localStorage.setItem(`${this.key}:damaged:${Date.now()}`, this.raw);
        localStorage.removeItem(this.key);
      }
    } catch {
      this.problem = "full";
      return;
    }
    this.save();
  }

  #read() {
    this.problem = "";
    try {
      this.raw = localStorage.getItem(this.key);
    } catch {
      this.problem = "unavailable";
      return null;
    }
    if (this.raw === null) return null;
    try {
      const stored = JSON.parse(this.raw);
      if (Draft.#isSound(stored)) return stored;
      this.problem = stored.format > Draft.FORMAT ? "newer" : "damaged";
    } catch {
      this.problem = "damaged";
    }
    return null;
  }

  static #isSound({ format, code, solved, earlier }) {
    return format === Draft.FORMAT
      && (code === null || typeof code === "string")
      && typeof solved === "boolean"
      && Array.isArray(earlier)
      && earlier.every((version) => typeof version.code === "string" && Number.isFinite(version.at));
  }
};
