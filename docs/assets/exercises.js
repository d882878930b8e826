// Exercises: an editor for each one that pages/directives/exercise.py has drawn, and the progress
// on their overview. browser/grading.py does the checking, and drafts.js the saving.
"use strict";

(() => {
  const { html } = window.tritonRunner;
  const ENTRY = "triton_measured.browser.grading:grade";

  function caseList(cases) {
    const items = cases.map(({ name, call, passed }) => html(
      "li",
      { "data-passed": passed === true },
      html("span", { class: "tm-unseen" }, passed ? "Passed: " : "Failed: "),
      html("span", {}, String(name)),
      " ",
      html("code", {}, String(call)),
    ));
    return html("ol", { class: "tm-exercise__cases", "aria-label": "Cases" }, items);
  }

  function start(exercise) {
    const name = exercise.dataset.exercise;
    const work = exercise.querySelector(".tm-exercise__work");
    const starter = work.querySelector("code").textContent;
    const draft = new Draft("exercise", name);
    const badge = html("strong", { class: "tm-exercise__solved" }, "Solved");
    const editor = window.tritonDrafts.mount(work, {
      runLabel: "Check",
      label: `Your code for the exercise ${name.replaceAll("_", " ")}`,
      share: false,
      request: { entry: ENTRY, exercise: name },
      onDraft: ({ solved }) => (badge.hidden = !solved),
      onResult({ passed, cases = [] }) {
        if (cases.length) work.querySelector(".tm-runner__results").prepend(caseList(cases));
        if (passed !== true) return;
        draft.solved = true;
        editor.save();
      },
    });
    editor.open(draft, starter);
    exercise.querySelector(".tm-exercise__goal").append(badge);
  }

  // The overview lists each exercise as a link, whose fragment is the exercise's name.
  function showProgress(overview) {
    const rows = [...overview.querySelectorAll("li > a:first-child")].map((link) => {
      const state = html("span", { class: "tm-progress__state" });
      link.parentElement.append(state);
      return { link, state };
    });
    const bar = html("progress", { max: rows.length, "aria-label": "Exercises solved" });
    const count = html("span");
    const note = html("p", { class: "tm-draft__warning" });
    overview.prepend(html("p", { class: "tm-progress__total" }, bar, count), note);

    function render() {
      const all = rows.map(({ link }) => new Draft("exercise", link.hash.slice(1)));
      for (const [index, { solved, code, problem }] of all.entries()) {
        const isUnreadable = problem === "damaged" || problem === "newer";
        const words = isUnreadable ? "Unreadable" : solved ? "Solved" : code === null ? "" : "Started";
        rows[index].state.textContent = rows[index].state.dataset.state = words;
      }
      const next = rows[all.findIndex(({ solved }) => !solved)]?.link;
      bar.value = all.filter(({ solved }) => solved).length;
      count.replaceChildren(`${bar.value} of ${rows.length} solved.`, ...(next ? [" Next: ", next.cloneNode(true)] : []));
      note.textContent = all[0].problem === "unavailable" ? "This browser does not let the site store your progress." : "";
    }

    Draft.onOutsideChange(render);
    render();
  }

  if (window.tritonRunnerFiles) document.querySelectorAll(".tm-exercise").forEach(start);
  document.querySelectorAll(".tm-progress").forEach(showProgress);
})();
