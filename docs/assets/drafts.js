// A runner whose code is saved as it is typed, with its earlier versions below it.
//
//   const editor = tritonDrafts.mount(container, options);  // the options of tritonRunner.mount
//   editor.open(draft, original);  // a Draft of drafts-store.js, and what Reset goes back to
//   editor.save();                 // after changing the draft from outside
//
// One more option, `onDraft`, is called with the draft whenever that may have changed.
"use strict";

window.tritonDrafts = (() => {
  const { button, html, part, root } = window.tritonRunner;
  const UNSAVED = "Your work is not being saved, so copy it before you leave.";
  const PROBLEMS = {
    unavailable: `This browser does not let the site store anything. ${UNSAVED}`,
    full: `This browser’s storage is full. ${UNSAVED}`,
    damaged: `What was saved for this editor cannot be read, and has been left as it is. ${UNSAVED}`,
    newer: `A newer version of this site saved this code, and that has been left as it is. ${UNSAVED} Reloading may help.`,
  };
  const CLASH = "Another tab had changed this code. Its version is kept under Earlier versions.";
  const WHY = { reset: "Before a reset", restore: "Before a restore", "other-tab": "From another tab" };

  const setText = (element, text) => element.textContent === text || (element.textContent = text);
  const listing = (text, name) =>
    html("div", { class: "tm-draft__text", role: "group", "aria-label": name, tabindex: 0 }, text);

  function mount(container, options) {
    let draft, original, hasClashed;
    const onReset = () => draft.keep(draft.code, "reset");
    const runner = window.tritonRunner.mount(container, { ...options, code: "", onChange, onReset });

    const note = html("p", { class: "tm-draft__warning", role: "status" });
    const damage = html("div", { class: "tm-draft__damage" });
    const summary = html("summary");
    const versions = html("ol");
    const earlier = html("details", { class: "tm-fold tm-draft__earlier" }, summary, versions);
    container.prepend(note, damage);
    container.append(earlier);

    function open(...file) {
      [draft, original] = file;
      hasClashed = false;
      runner.open(draft.code ?? original, original);
      versions.replaceChildren();
      render();
    }

    function save() {
      hasClashed = draft.save() || hasClashed;
      render();
    }

    function onChange(text) {
      draft.code = text === original ? null : text;
      save();
    }

    function version({ code, why, at }) {
      const when = new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      const title = `${WHY[why] ?? "Kept"}, ${when}`;
      const restore = button("Restore", () => {
        if (draft.code !== code) draft.keep(draft.code, "restore");
        runner.setCode(code);
      });
      return html("li", {}, html("p", {}, title, restore), listing(code, title));
    }

    function setAside() {
      draft.setAside();
      render();
      container.querySelector(".tm-runner button").focus(); // the button that had the focus has gone
    }

    function render() {
      setText(note, PROBLEMS[draft.problem] ?? (hasClashed ? CLASH : ""));
      damage.hidden = draft.problem !== "damaged";
      if (!damage.hidden) {
        damage.replaceChildren(listing(draft.raw, "What was saved"), button("Set it aside, and save again", setAside));
      }
      earlier.hidden = !draft.earlier.length;
      setText(summary, `Earlier versions (${draft.earlier.length})`);
      versions.prepend(...draft.earlier.slice(versions.children.length).reverse().map(version));
      options.onDraft?.(draft);
    }

    Draft.onOutsideChange(() => {
      if (draft.problem) return; // a read that works does not mean that our last write did
      draft.refresh();
      render();
    });
    return { open, save };
  }

  // The markup of pages/directives/run.py.
  if (window.tritonRunnerFiles) {
    const page = location.pathname.slice(root.pathname.length).replace(/index\.html$/, "");
    for (const recorded of document.querySelectorAll(".tm-run > .tm-run__recorded")) {
      const [{ name }, code] = [recorded.dataset, recorded.querySelector("code").textContent];
      mount(recorded, { label: `Code of ${name}` }).open(new Draft("lesson", page + name), code);
    }
    const playground = document.querySelector(".tm-playground");
    if (playground) part("playground").then(({ start }) => start(playground));
  }

  return { mount };
})();
