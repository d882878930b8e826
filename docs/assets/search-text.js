// Words, their spellings, and the pages that the search reads for itself.

export const words = (text) => text.match(/(?:[\p{L}\p{N}]|(?<=\d)\.(?=\d))+/gu) ?? [];
export const squashed = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, ""); // terminals wrap lines anywhere

// These also make non-words, such as "precize". That is harmless: they match nothing, or each other.
export const american = (text) =>
  text
    .toLowerCase()
    .replace(/(?<=\w{3}[iy])s(?=e|ing|ation)/g, "z")
    .replace(/(?<=\w{3})our/g, "or")
    .replace(/(?<=cen)tre/g, "ter")
    .replace(/(?<=lab|mod|canc)ell/g, "el")
    .replace(/licence/g, "license")
    .replace(/maths/g, "math");

// The theme matches the start of a word, so "quantiz" and "quantis" find every form in both spellings.
export function spellings(word) {
  const stem = american(word).match(/^(\w{3,}[iy])z(e[dsr]?|ing|ations?)$/)?.[1];
  return stem ? [`${stem}z`, `${stem}s`] : [word, american(word)];
}

export const title = (heading) => heading.textContent.replace("¶", "");

// A function that fetches the page when it is first called, and again if that failed.
export function readOnce(url, read) {
  let found;
  const fetched = async () => {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`${url}: ${response.status}`);
    return read(new DOMParser().parseFromString(await response.text(), "text/html"));
  };
  return () =>
    (found ??= fetched().catch((error) => {
      found = undefined;
      throw error;
    }));
}
