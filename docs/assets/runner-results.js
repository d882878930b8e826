// What a run printed, what went wrong in it, and its pictures. A result is made by code that may
// be a stranger's, so all of it is shown as text, and its links cannot leave the site.

const { html, root } = window.tritonRunner;
const MOST_OUTPUT = 50_000;
const MOST_FAULTS = 20;
const SITE_PAGE = /^([a-z0-9-]+\/)+(#[\w-]+)?$/;
const KINDS = {
  "out-of-bounds": "Out of bounds",
  race: "Race",
  undefined: "Undefined element",
  unwritten: "Never written",
};

const hasLine = ({ line }) => Number.isInteger(line) && line > 0;

// Where a picture opens: where it asks to, or else at the first stray element or ragged edge.
const opening = ({ start, marks }) =>
  start ?? marks.find((mark) => mark.stray) ?? marks.find((mark) => mark.masked) ?? {};

export class Results {
  constructor(container, code, editor) {
    Object.assign(this, { container, code, editor });
    this.text = document.createTextNode("");
    const attributes = { class: "tm-runner__output", role: "group", "aria-label": "Output", tabindex: 0, hidden: "" };
    this.output = html("div", attributes, this.text);
    container.replaceChildren(this.output);
  }

  print = (text) => {
    this.text.appendData(text.slice(0, MOST_OUTPUT - this.text.length));
    this.output.hidden = false;
  };

  // Returns the words for the status line.
  finish({ error, faults = [], pictures = [], note, touched, summary }) {
    const problems = faults.slice(0, MOST_FAULTS).map((fault) =>
      ({ ...fault, title: String(fault.title ?? KINDS[fault.kind] ?? "Fault") }));
    if (error) problems.unshift({ ...error, title: "Error" });
    if (problems.length) {
      this.container.append(html("ul", { class: "tm-runner__problems" }, problems.map((one) => this.describe(one))));
    }
    if (this.editor.get() === this.code) this.editor.mark(problems.filter(hasLine));
    if (pictures.length) this.draw(pictures);
    if (note) this.container.append(html("p", { class: "tm-runner__note" }, String(note)));

    if (summary) return String(summary);
    if (error) return hasLine(error) ? `Ended with an error on line ${error.line}.` : "Ended with an error.";
    if (faults.length) return `Finished, with ${faults.length} fault${faults.length > 1 ? "s" : ""}.`;
    return pictures.length || touched ? "Finished. The tracer saw no fault." : "Finished. No kernel touched memory.";
  }

  describe(problem) {
    const { title, line, message, advice, page } = problem;
    const heading = html("strong", {}, title);
    if (hasLine(problem)) {
      const jump = html("button", { type: "button" }, `line ${line}`);
      jump.addEventListener("click", () => this.editor.goTo(line));
      heading.append(", ", jump);
    }
    const item = html("li", {}, heading, html("span", {}, String(message)));
    if (SITE_PAGE.test(page)) {
      // In a new tab, as leaving this one would lose the reader's edits.
      item.append(" ", html("a", { href: new URL(page, root), target: "_blank" }, "About this fault"));
    }
    if (advice) item.append(html("p", {}, String(advice)));
    return item;
  }

  draw(pictures) {
    const canvas = html("div");
    const options = pictures.map(({ launch, kernel }) => html("option", {}, `Launch ${launch}: ${kernel}`));
    const chooser = html("select", { "aria-label": "The launch to draw" }, options);
    const show = () => {
      const picture = pictures[chooser.selectedIndex];
      const { program, step } = opening(picture);
      window.tritonTraces.draw(canvas, picture, { program, step });
    };
    chooser.addEventListener("change", show);
    // A script tends to work up to the case that matters.
    const firstStray = pictures.findIndex(({ marks }) => marks.some((mark) => mark.stray));
    chooser.selectedIndex = firstStray < 0 ? pictures.length - 1 : firstStray;
    const title = html("p", { class: "tm-runner__title" }, "What this run touched ", pictures.length > 1 ? chooser : "");
    this.container.append(title, canvas);
    show();
  }
}
