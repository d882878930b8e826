// An editor whose Python runs in the page, in Triton's interpreter.
//
// `mount` replaces a container's content. It needs a site that was built with Pyodide, where
// `tritonRunnerFiles` is not null. drafts.js adds the saving.
//
//   const runner = tritonRunner.mount(container, {
//     code,       // what the editor holds at first
//     runLabel,   // "Run"
//     label,      // the editor's name, for screen readers
//     share,      // false leaves out the Share button
//     request,    // JSON for Python. Its `entry`, "module:function", is called with the code and
//                 // the request; by default that is a plain run. See browser/worker.py.
//     onChange,   // (code) after each edit
//     onReset,    // () just before Reset replaces an edit
//     onResult,   // (result, code) after each run that was not stopped
//   });
//   runner.setCode(code);
//   runner.open(code, original);  // another file: the results and the undo history are dropped
//
// Of a result the runner shows output, error {message, line, advice}, faults [{kind, line, message,
// page, title}], pictures, each opened at its `start` {program, step} if it has one, note, touched
// (whether any kernel used memory), and summary, which replaces the status line. Other fields are the caller's.
//
// The editor is fetched when a runner first comes into view, and Python at the first run.
"use strict";

window.tritonRunner = (() => {
  const ASSETS = new URL(".", document.currentScript.src);
  const ROOT = new URL("..", ASSETS);
  const files = window.tritonRunnerFiles; // written by pages/runner_files.py
  const part = (name) => import(new URL(`runner-${name}.js`, ASSETS));
  const EDITED = "This is your edit, as you left it.";
  const PAGE_TURNS = ["n", "p", ".", ","]; // the theme's keys for the next and previous page

  function html(name, attributes = {}, ...children) {
    const element = document.createElement(name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.append(...children.flat());
    return element;
  }

  function button(words, onClick, kind = "") {
    const element = html("button", { type: "button", class: `tm-runner__button ${kind}` }, words);
    // A `disabled` button would drop the keyboard's focus.
    element.addEventListener("click", () => element.getAttribute("aria-disabled") === "true" || onClick());
    return element;
  }

  // A text area stands in until CodeMirror has come, and for good if it never does.
  function lazyEditor(parent, { code, label, onChange, onRun }) {
    const area = html("textarea", { "aria-label": label, spellcheck: false, autocapitalize: "off", wrap: "off" });
    const open = (text) => Object.assign(area, { value: text, rows: text.split("\n").length });
    const editor = {
      get: () => area.value,
      open,
      set: (text) => onChange(open(text).value),
      mark() {},
      goTo: () => area.focus(),
    };
    area.addEventListener("input", () => onChange(area.value));
    parent.append(open(code));

    const watcher = new IntersectionObserver(async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      watcher.disconnect();
      const { createEditor } = await part("editor");
      const cursor = document.activeElement === area ? area.selectionStart : null;
      Object.assign(editor, createEditor(parent, { code: area.value, cursor, label, onChange, onRun }));
      area.remove();
    });
    watcher.observe(parent);
    return editor;
  }

  function mount(container, options) {
    const { code, runLabel = "Run", label = "Code", request = {}, onChange, onReset, onResult } = options;
    let original = code; // what Reset goes back to
    let running = null; // the AbortController of the run under way
    let reached = null; // the {text, line} that it was last seen running

    const field = html("div", { class: "tm-runner__editor" });
    const status = html("p", { class: "tm-runner__status", role: "status" });
    const progress = html("progress", { "aria-label": "Loading Python", hidden: "" });
    const link = html("input", { "aria-label": "Link to this code", readonly: "", hidden: "" });
    const results = html("div", { class: "tm-runner__results" });
    const editor = lazyEditor(field, { code, label, onChange: changed, onRun: run });
    const runButton = button(runLabel, run, "tm-runner__button--primary");
    const stopButton = button("Stop", stop);
    const buttons = [runButton, stopButton, button("Reset", reset)];
    if (options.share !== false) buttons.push(button("Share", share));

    function changed(text) {
      link.hidden = true;
      if (status.textContent === EDITED) status.textContent = "";
      onChange?.(text);
    }

    function setRunning(controller) {
      running = controller;
      runButton.setAttribute("aria-disabled", Boolean(running));
      stopButton.setAttribute("aria-disabled", !running);
      progress.hidden = true;
    }

    function showStage(words, share) {
      if (status.textContent !== words) status.textContent = words;
      progress.hidden = share === undefined;
      progress.value = share ?? 0;
    }

    async function run() {
      if (running) return;
      const text = editor.get();
      setRunning(new AbortController());
      const { signal } = running;
      const onLine = (line) => (reached = { text, line });
      let result;
      reached = null;
      try {
        const [python, { Results }] = await Promise.all([part("python"), part("results")]);
        signal.throwIfAborted();
        editor.mark([]);
        const shown = new Results(results, text, editor);
        result = await python.run(text, request, { signal, onStage: showStage, onOutput: shown.print, onLine });
        status.textContent = shown.finish(result);
      } catch (error) {
        if (!signal.aborted) showEnd(error.message);
      } finally {
        if (!signal.aborted) setRunning(null);
      }
      if (result) onResult?.(result, text);
    }

    function stop() {
      if (!running) return;
      running.abort();
      setRunning(null);
      showEnd(reached ? `Stopped on line ${reached.line}.` : "Stopped.");
    }

    // For a run that left no result.
    function showEnd(words) {
      status.textContent = words;
      if (reached?.text === editor.get()) editor.mark([{ line: reached.line, message: words }]);
    }

    function clear(words) {
      stop();
      editor.mark([]);
      results.replaceChildren();
      link.hidden = true;
      status.textContent = words;
    }

    function reset() {
      const isEdited = editor.get() !== original;
      if (isEdited) {
        onReset?.();
        editor.set(original);
      }
      clear(isEdited ? "Reset. Your code is under Earlier versions." : "");
    }

    async function share() {
      try {
        const fragment = await (await part("links")).encode(editor.get());
        link.value = new URL(`practice/playground/${fragment}`, ROOT);
      } catch (error) {
        status.textContent = error.message;
        return;
      }
      link.hidden = false;
      link.select();
      try {
        await navigator.clipboard.writeText(link.value);
        status.textContent = "Link copied. The code is in the link itself.";
      } catch {
        status.textContent = "Copy this link. The code is in the link itself.";
      }
    }

    setRunning(null);
    const about = `This is Triton ${files.triton}’s interpreter, in your browser. It shows what a kernel computes,
      never how fast, and runs some code that the compiler rejects. The first run fetches ${files.size}. `;
    const licences = html("a", { href: new URL("runner/LICENCES.txt", ROOT) }, "Licences");
    container.replaceChildren(html(
      "div",
      { class: "tm-runner" },
      field,
      html("div", { class: "tm-runner__bar" }, buttons, status, progress, link),
      results,
      html("p", { class: "tm-runner__about" }, about, licences),
    ));
    // After a press on Run the focus is on a button, and a reader may type on without noticing.
    container.addEventListener("keydown", (event) => PAGE_TURNS.includes(event.key) && event.stopPropagation());
    return {
      setCode: (text) => editor.set(text),
      open(text, resetsTo) {
        original = resetsTo;
        editor.open(text);
        clear(text === original ? "" : EDITED);
      },
    };
  }

  return { mount, html, button, part, root: ROOT };
})();
