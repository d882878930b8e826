// Mends what Material leaves unnamed, out of the keyboard's reach, or cut off with no sign.
"use strict";

document.querySelector(".md-search")?.setAttribute("aria-label", "Search");
document.querySelector(".md-dialog")?.setAttribute("role", "status"); // "Copied to clipboard"

{
  const content = document.querySelector(".md-content");
  const scrollers = ".tm-scroll, .tm-formula--block, .md-typeset__scrollwrap, pre > code";
  const editors = ".cm-scroller, .tm-runner__output, .tm-exercise__text"; // they see to their own focus

  const markHidden = (elements) => {
    const hidden = elements.map((element) => element.scrollWidth - element.clientWidth);
    const passed = elements.map((element) => element.scrollLeft);
    elements.forEach((element, i) => {
      if (hidden[i] > 0 && element.matches(scrollers)) element.tabIndex = 0;
      element.toggleAttribute("data-scrolls", hidden[i] > 1);
      element.toggleAttribute("data-more", hidden[i] - passed[i] > 1);
    });
  };

  const mend = () => {
    // Each code block's copy button comes in a `nav`, which would make it a landmark.
    for (const nav of content.querySelectorAll("nav.md-code__nav")) nav.setAttribute("role", "none");
    markHidden([...content.querySelectorAll(`${scrollers}, ${editors}`)]);
  };

  content.addEventListener("scroll", (event) => markHidden([event.target]), { capture: true });
  content.addEventListener("change", mend); // another tab shows other code
  new MutationObserver(mend).observe(content, { childList: true, subtree: true });
  new ResizeObserver(() => requestAnimationFrame(mend)).observe(content);
  mend();
}
