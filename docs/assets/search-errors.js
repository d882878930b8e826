// Finds the entries of the error index for a pasted message, by the phrases that each entry lists.
import { readOnce, squashed, title } from "./search-text.js";

const SHORTEST_QUERY = 10; // letters and digits
const GAP = ".{0,80}"; // for the "…" in a phrase, which stands for a name or a number
const PAGE = new URL("../pitfalls/errors/", import.meta.url);

export const NO_ENTRY = {
  href: new URL("../practice/check/", import.meta.url),
  title: "The error index has no entry for this message",
  text: "Run triton-measured check on your script. It needs no GPU, and can often name the line at fault.",
};

export const looksLikeError = (text) => /(error|exception|traceback|fatal)\b[^:]{0,30}:\s*\S/i.test(text);

const entries = readOnce(PAGE, (page) => {
  let heading;
  return [...page.querySelectorAll("h3[id], [data-phrases]")].flatMap((element) => {
    if (element.dataset.phrases) return { heading, phrases: JSON.parse(element.dataset.phrases) };
    heading = element;
    return [];
  });
});

export async function errorsFor(text) {
  const query = squashed(text);
  if (query.length < SHORTEST_QUERY) return [];
  const found = (await entries()).flatMap(({ heading, phrases }) => {
    const phrase = phrases.find((one) => query.match(one.split("…").map(squashed).join(GAP)));
    return phrase ? { heading, phrase, letters: squashed(phrase) } : [];
  });
  // A phrase gives way to a longer one that holds it: "has no attribute" to "has no attribute '__pow__'".
  return found
    .filter(({ letters }) => !found.some((other) => other.letters !== letters && other.letters.includes(letters)))
    .map(({ heading, phrase }) => ({ href: `${PAGE}#${heading.id}`, title: title(heading), text: `In the error index: “${phrase}”` }));
}
