// The playground: one runner, and a choice of examples. Each example keeps a draft of its own, and
// so does each shared link, so that opening one never costs the reader anything.

import { decode, holdsCode } from "./runner-links.js";
import { discard } from "./runner-python.js";

const { html } = window.tritonRunner;
const CHOSEN = "triton-measured:playground:1:#example"; // 1 is the version of the format
const PLAIN_DRAFT = "triton-measured:playground:1:"; // the first release kept NAME's bare text here
const LINK_DRAFT = /^triton-measured:(?:example|playground:1):(#code=.*)/;
const SHARED = "This code came with the link, and has not been run. Read it before you run it.";
const SHARED_AND_EDITED = "You have edited this link’s code. Reset shows it as it was sent, and keeps your edit.";

// For what is only a convenience. A draft reports its own trouble with the storage.
function tryStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export async function start(playground) {
  const files = new Map(); // name → its original code. A link's name is its fragment.
  const drafts = new Map();
  const chooser = html("select");
  const notice = html("p", { class: "tm-playground__notice", role: "status" });
  const container = html("div");

  function add(name, title, code) {
    if (!files.has(name)) chooser.append(html("option", { value: name }, title));
    files.set(name, code);
  }

  async function addLink(fragment) {
    const code = await decode(fragment);
    const kernel = code.match(/^def (\w{1,40})/m)?.[1];
    add(fragment, kernel ? `From a link: ${kernel}` : "From a link", code);
  }

  // Read afresh, for another tab's edits, unless this tab holds work that could not be stored.
  function draftOf(name) {
    if (!drafts.get(name)?.problem) {
      drafts.set(name, new Draft("example", name));
      drafts.get(name).adopt(PLAIN_DRAFT + name);
    }
    return drafts.get(name);
  }

  function sayWhose({ code }) {
    const words = !holdsCode(current) ? "" : code === null ? SHARED : SHARED_AND_EDITED;
    if (notice.textContent !== words) notice.textContent = words;
  }

  for (const example of playground.querySelectorAll(".tm-run__recorded")) {
    add(example.dataset.name, example.dataset.title, example.querySelector("code").textContent);
  }
  const chosen = tryStorage((storage) => storage.getItem(CHOSEN));
  let current = files.has(chosen) ? chosen : chooser.value;
  const editor = window.tritonDrafts.mount(container, { label: "Playground code", onDraft: sayWhose });

  function open(name) {
    const before = current;
    chooser.value = current = name;
    editor.open(draftOf(name), files.get(name));
    if (holdsCode(before) && name !== before) discard(); // and all that a stranger's code set up
    if (!holdsCode(name) && name !== before) tryStorage((storage) => storage.setItem(CHOSEN, name));
  }

  async function followLink() {
    const fragment = location.hash;
    if (!holdsCode(fragment)) return;
    try {
      await addLink(fragment);
      if (fragment === location.hash) open(fragment);
    } catch (error) {
      notice.textContent = `${error.message} Your own code is as you left it.`;
    }
  }

  chooser.addEventListener("change", () => {
    open(chooser.value);
    history.replaceState(null, "", holdsCode(current) ? current : location.pathname);
  });
  addEventListener("hashchange", followLink);
  open(current);
  // A link that was edited stays on offer, since the reader may no longer have it.
  const edited = (tryStorage(Object.keys) ?? []).flatMap((key) => key.match(LINK_DRAFT)?.[1] ?? []);
  await Promise.allSettled(edited.map(addLink));
  await followLink();
  playground.replaceChildren(html("label", { class: "tm-playground__chooser" }, "Example ", chooser), notice, container);
}
