// Puts definitions and entries of the error index above the results of the theme's own search.
import { definitionsFor } from "./search-definitions.js";
import { NO_ENTRY, errorsFor, looksLikeError } from "./search-errors.js";
import { spellings, words } from "./search-text.js";

const MOST_WORDS = 12;
const SENTENCE = 5; // words; a paste this long may be a message that has lost its "Error:"
const THEME_QUERY = 2; // the type of the theme's message to its worker

const element = (name, properties, ...children) => {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
};

const box = document.querySelector(".md-search__input");
const results = document.querySelector(".md-search-result");
const hits = element("ol", { className: "md-search-result__list tm-hits", ariaLabel: "Best matches" });
results.querySelector(".md-search-result__meta").after(hits);

// The theme's own markup, so that its arrow keys work and Enter, which follows the best score, comes here.
function asResult({ href, title, text }) {
  const icon = element("div", { className: "md-search-result__icon md-icon" });
  const className = "md-search-result__article md-typeset";
  const article = element("article", { className }, icon, element("h1", {}, title), element("p", {}, text));
  article.dataset.mdScore = Number.MAX_SAFE_INTEGER;
  const link = element("a", { className: "md-search-result__link", href, tabIndex: -1 }, article);
  return element("li", { className: "md-search-result__item" }, link);
}

async function bestMatches(query, wasPasted) {
  const found = (await Promise.all([definitionsFor(query), errorsFor(query)])).flat();
  const isMessage = looksLikeError(query) || (wasPasted && words(query).length >= SENTENCE);
  return found.length === 0 && isMessage ? [NO_ENTRY] : found;
}

let shown;
async function update(event) {
  const query = box.value;
  if (query === shown) return;
  const found = await bestMatches(query, event?.inputType === "insertFromPaste").catch(() => null);
  if (box.value !== query) return;
  shown = found && query; // with no network, try again
  hits.replaceChildren(...(found ?? []).map(asResult));
  results.classList.toggle("tm-only-hits", Boolean(found) && looksLikeError(query));
}

box.addEventListener("input", (event) => {
  box.dispatchEvent(new Event("keyup")); // the theme waits for a key, and so misses a paste by mouse
  update(event);
});
box.addEventListener("focus", update);
box.form.addEventListener("reset", () => setTimeout(update));
update(); // the reader may have typed before this script arrived

// The theme reads ":", "^" and "-" as operators, knows one spelling, and has no hook for the query.
// So it is changed on the way to the theme's worker.
function forTheTheme(query) {
  const typed = new Set(words(query.toLowerCase()).slice(-MOST_WORDS));
  const sought = new Set([...typed].flatMap(spellings));
  results.classList.toggle("tm-two-spellings", sought.size > typed.size);
  return [...sought].join(" ");
}

const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message, ...rest) {
  const isQuery = message?.type === THEME_QUERY && message.data === box.value;
  post.call(this, isQuery ? { ...message, data: forTheTheme(message.data) } : message, ...rest);
};

// On a narrow screen the theme pins the page while the search is open, and then scrolls it back.
// That would undo a jump within this page, so let go first.
results.addEventListener("click", (event) => {
  if (!event.target.closest("a") || event.ctrlKey || event.metaKey) return;
  const toggle = document.querySelector("#__search");
  if (toggle.checked) toggle.click();
  box.blur();
  document.body.removeAttribute("data-md-scrolllock");
  document.body.style.top = "";
});
