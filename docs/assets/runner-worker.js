// The worker that holds Pyodide. runner-python.js starts it where it can fetch nothing, so its
// first message brings the files. Each later one brings code to run.

const MIB = 2 ** 20;
const MOST_MEMORY = 1024 * MIB;
const BLOATED = 384 * MIB;
const NOWHERE = "file:///pyodide/";

let memory = 0;
let handle;

// Past the limit an allocation fails, and Python raises a MemoryError.
const grow = WebAssembly.Memory.prototype.grow;
WebAssembly.Memory.prototype.grow = function (pages) {
  const wanted = this.buffer.byteLength + pages * 65536;
  if (wanted > MOST_MEMORY) throw new RangeError("out of memory");
  memory = wanted;
  return grow.call(this, pages);
};

async function start(files, onShare) {
  const text = (name) => new TextDecoder().decode(files[name]);
  // With no name of its own, the whole address would be copied into each stack trace.
  const module = (name) => import(`data:text/javascript,${encodeURIComponent(`${text(name)}\n//# sourceURL=${name}`)}`);
  self.fetch = async (url) => {
    const bytes = files[String(url).replace(NOWHERE, "")];
    if (!bytes) throw new TypeError("the page's Python has no network");
    return new Response(bytes, { headers: { "Content-Type": "application/wasm" } });
  };
  const pyodide = await (await module("pyodide.mjs")).loadPyodide({
    indexURL: NOWHERE,
    createPyodideModule: (await module("pyodide.asm.mjs")).default,
    lockFileContents: text("pyodide-lock.json"),
  });
  pyodide.setStdin({ stdin: () => null });
  // WebKit ends a worker only while it runs JavaScript. This makes Python call some as it goes.
  pyodide.setInterruptBuffer(new Uint8Array(1));
  onShare(0.4);
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const name of ["numpy.zip", "triton.zip", "site.zip"]) pyodide.unpackArchive(files[name], "zip", { extractDir });
  onShare(0.55);
  pyodide.runPython("import numpy");
  onShare(0.75);
  handle = pyodide.pyimport("triton_measured.browser.worker").handle;
}

self.onmessage = ({ ports: [port] }) => {
  self.onmessage = null;
  port.onmessage = async ({ data: { files, code, request } }) => {
    try {
      if (files) await start(files, (share) => port.postMessage({ share }));
      const show = (output) => port.postMessage({ output });
      const answer = files ? "ready" : handle(code, request, show, (line) => port.postMessage({ line }));
      port.postMessage({ answer, isBloated: memory > BLOATED });
    } catch (error) {
      port.postMessage({ failure: String(error?.message ?? error).trim().split("\n").at(-1) || "no reason given" });
    }
  };
};
