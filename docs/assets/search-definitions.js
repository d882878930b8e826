// Finds the definition of a term or of a name in Triton, in the glossary and the reference.
import { american, readOnce, squashed, title } from "./search-text.js";

// The same for "tl.load(x)" and "load", and for "quantisation" and "Quantizations".
function key(name) {
  const bare = name.trim().replace(/^@?(triton\.language|triton|tl)\.|(?<=\w)\(.*/g, "");
  return squashed(american(bare)).replace(/(?<=\w\w)s$/, "") || bare;
}

function definitionsIn(path, namesOf) {
  const url = new URL(path, import.meta.url);
  return readOnce(url, (page) =>
    [...page.querySelectorAll("article :is(h3, dt)[id]")].map((term) => ({
      names: [...namesOf(term), ...(term.dataset.also?.split(",") ?? [])].filter((name) => name.trim()),
      href: `${url}#${term.id}`,
      title: title(term),
      text: (term.nextElementSibling.querySelector("p") ?? term.nextElementSibling).textContent,
    })),
  );
}

const glossary = definitionsIn("../reference/glossary/", (term) => title(term).split(/[(),]/));
const reference = definitionsIn("../reference/primitives/", (term) => [title(term), ...[...term.querySelectorAll("code")].map(title)]);

export async function definitionsFor(query) {
  const wanted = key(query);
  if (!wanted) return [];
  const all = (await Promise.all([glossary(), reference()])).flat();
  const isExact = ({ names }) => names.includes(query.trim());
  return all.filter(({ names }) => names.map(key).includes(wanted)).sort((a, b) => isExact(b) - isExact(a));
}
