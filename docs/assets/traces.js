// Pictures of which program touches which element. trace/pictures.py describes the data, and
// pages/directives/trace.py draws the same markup for readers without JavaScript.
"use strict";

window.tritonTraces = (() => {
  const UNIT = 24;
  const LEGEND = {
    load: "loaded",
    store: "stored",
    atomic: "updated atomically",
    masked: "masked",
    stray: "outside the tensor",
    later: "other steps",
    touched: "other programs",
    body: "untouched",
  };
  let groups = 0; // radio buttons need a name that is unique on the page

  const fill = (element, attributes = {}, ...children) => {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children.flat());
    return element;
  };
  const html = (name, ...rest) => fill(document.createElement(name), ...rest);
  const svg = (name, ...rest) => fill(document.createElementNS("http://www.w3.org/2000/svg", name), ...rest);
  const box = (panel) => panel.box.split(" ").map(Number);
  const joined = (marks, state) => marks.map((mark) => mark[state] ?? "").join("");

  const covers = (path, x, y) =>
    [...path.matchAll(/M(\S+) (\S+?)h(\d+)v(\d+)/g)]
      .map((found) => found.slice(1).map(Number))
      .some(([left, top, width, height]) => x >= left && x < left + width && y >= top && y < top + height);

  function drawPanel(panel, marks, step) {
    const [left, top, width, height] = box(panel);
    const now = marks.filter((mark) => mark.step === step);
    let grid = "";
    for (let x = 1; x < width; x++) grid += `M${left + x} ${top}v${height}`;
    for (let y = 1; y < height; y++) grid += `M${left} ${top + y}h${width}`;
    const layers = [
      ["body", panel.body],
      ["touched", panel.touched],
      ["later", joined(marks.filter((mark) => mark.step !== step), "on")],
      ["masked", joined(now, "masked")],
      ...now.map((mark) => [mark.kind, mark.on]),
      ["stray", joined(now, "stray")],
      ["grid", grid],
      ["edges", panel.touched],
      ["border", panel.body],
    ];
    const shown = panel.body + joined(now, "masked") + joined(now, "stray");
    const labels = (panel.labels ?? "").split("\n").flatMap((row, y) =>
      row.split(",").flatMap((label, x) =>
        label && covers(shown, left + x, top + y)
          ? svg("text", { x: (left + x + 0.5) * UNIT, y: (top + y + 0.5) * UNIT }, label)
          : []));
    const drawing = svg(
      "svg",
      { viewBox: panel.box, style: `--columns:${width}`, "aria-hidden": true },
      layers.filter(([, d]) => d).map(([kind, d]) => svg("path", { d, class: `tm-trace__${kind}` })),
      svg("g", { transform: `scale(${(1 / UNIT).toFixed(6)})`, "data-long": /\d{3}/.test(panel.labels) }, labels),
    );
    const title = html("p", {}, html("code", {}, panel.name), " ", html("span", {}, panel.note));
    return html("div", { class: "tm-trace__panel" }, title, drawing);
  }

  function drawLegend({ marks }) {
    const used = new Set(["body"]);
    for (const mark of marks) {
      used.add(mark.kind);
      for (const state of ["masked", "stray"]) if (state in mark) used.add(state);
      if (mark.step) used.add("later");
      if (mark.program) used.add("touched");
    }
    const keys = Object.entries(LEGEND)
      .filter(([kind]) => used.has(kind))
      .map(([kind, words]) => html("span", { class: `tm-trace__key tm-trace__${kind}` }, words));
    return html("p", { class: "tm-trace__legend", "aria-hidden": true }, keys);
  }

  function drawFrame(picture, program, step, layout) {
    const own = picture.marks.filter((mark) => mark.program === program);
    const widths = picture.panels.map((panel) => box(panel)[2]);
    const across = layout ? widths[0] + Math.max(...widths.slice(1)) : Math.max(1, ...widths);
    const down = picture.panels.reduce((rows, panel) => rows + (panel.labels ? 0 : box(panel)[3]), 1);
    const panels = picture.panels.map((panel, index) =>
      drawPanel(panel, own.filter((mark) => mark.panel === index), step));
    const accesses = own
      .filter((mark) => mark.step === step && mark.says)
      .map((mark) => html("li", {}, html("span", {}, mark.says), html("code", {}, picture.code[mark.line])));
    return [
      html("div", { class: "tm-trace__panels", "data-layout": layout, style: `--across:${across};--down:${down}` }, panels),
      drawLegend(picture),
      html("ol", { class: "tm-trace__accesses" }, accesses),
    ];
  }

  function choice(name, values, chosen, onChange) {
    const group = `tm-trace-${groups++}`;
    const options = values.map((value) => {
      const input = html("input", { type: "radio", name: group });
      input.checked = value === chosen;
      input.addEventListener("change", () => onChange(value));
      return html("label", {}, input, html("span", {}, value));
    });
    const attributes = { class: "tm-trace__choice", role: "radiogroup", "aria-label": name };
    return html("div", attributes, html("span", {}, name), options);
  }

  // A slider between two buttons. The buttons wrap round, so they never lose the focus.
  function stepper(noun, onChange) {
    const slider = html("input", { type: "range", min: 0, "aria-label": noun });
    const name = html("span");
    const button = (words, sign, by) => {
      const element = html("button", { type: "button", "aria-label": `${words} ${noun.toLowerCase()}` }, sign);
      element.addEventListener("click", () => {
        const count = Number(slider.max) + 1;
        onChange((slider.valueAsNumber + by + count) % count);
      });
      return element;
    };
    slider.addEventListener("input", () => onChange(slider.valueAsNumber));
    const parts = [button("Previous", "‹", -1), slider, button("Next", "›", 1), name];
    const element = html("div", { class: "tm-trace__stepper" }, parts);
    const set = (value, count, words) => {
      slider.max = count - 1;
      slider.value = value;
      slider.setAttribute("aria-valuetext", words);
      name.textContent = words;
    };
    return { element, set };
  }

  // The controls and the frame, for pictures in the order of every combination of the choices.
  function explorer({ pictures, choices = {}, chosen = [], program = 0, step = 0, layout = "" }) {
    const lists = Object.values(choices);
    const current = () => pictures[lists.reduce((at, list, i) => at * list.length + list.indexOf(chosen[i]), 0)];
    const frame = html("div", { class: "tm-trace__frame" });
    const spoken = html("span", { class: "tm-trace__spoken", role: "status" });
    const programs = stepper("Program", (value) => update(() => (program = value)));
    const steps = stepper("Step", (value) => update(() => (step = value)));
    steps.element.hidden = !pictures.some(({ marks }) => marks.some((mark) => mark.step));

    function render() {
      const picture = current();
      program = Math.max(0, Math.min(program, picture.programs.length - 1));
      const count = 1 + (picture.marks.findLast((mark) => mark.program === program)?.step ?? 0);
      step = Math.min(step, count - 1);
      programs.set(program, picture.programs.length, picture.programs[program] ?? "No loads or stores");
      steps.set(step, count, `Step ${step + 1} of ${count}`);
      frame.replaceChildren(...drawFrame(picture, program, step, layout));
    }

    function update(change) {
      change();
      render();
      const said = [...frame.querySelectorAll("li > span")].map((span) => span.textContent);
      spoken.textContent = `${current().programs[program] ?? ""} ${said.join(", ")}`;
    }

    const pickers = Object.entries(choices).map(([name, values], index) =>
      choice(name, values, chosen[index], (value) => update(() => {
        // The last program is the one with the ragged edge, so it stays chosen.
        if (program > 0 && program === current().programs.length - 1) program = Infinity;
        chosen[index] = value;
      })));
    render();
    return [html("div", { class: "tm-trace__controls" }, pickers, programs.element, steps.element, spoken), frame];
  }

  for (const figure of document.querySelectorAll("figure.tm-trace")) {
    const [controls, frame] = explorer(JSON.parse(figure.querySelector("script").textContent));
    figure.querySelector(".tm-trace__controls").replaceWith(controls);
    figure.querySelector(".tm-trace__frame").replaceWith(frame);
  }

  return {
    // Replaces the container's content with one picture. Options: program, step and layout.
    draw(container, picture, options = {}) {
      const parts = explorer({ ...options, pictures: [picture] });
      container.replaceChildren(html("figure", { class: "tm-figure tm-trace" }, parts));
    },
  };
})();
