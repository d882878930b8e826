// One Python for all the runners of a page: fetching it, starting it, and ending it.
//
// The code may be a stranger's, and Python can call any JavaScript that its worker can. So the
// worker is started by a sandboxed frame. That gives it an origin of its own, with none of the
// site's storage, and the frame's policy, which allows no request at all. The page fetches the
// files and hands them in, and takes nothing that comes back for more than text.

const LONGEST_RUN_S = 60;
const MOST_MESSAGES = 50_000; // in one run; Python stops printing well before this
const FETCHING = 0.4; // of the progress bar; starting fills the rest
const FRAME = `<!doctype html>
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' data:; worker-src data:">
<script>
  onmessage = ({ data, ports }) => {
    onmessage = null;
    const worker = new Worker("data:text/javascript," + encodeURIComponent(data), { type: "module" });
    worker.postMessage(null, [ports[0]]);
    worker.onerror = (error) => ports[1].postMessage(error.message ?? "the worker did not load");
    onpagehide = () => worker.terminate();
  };
</script>`;

const manifest = window.tritonRunnerFiles;
const fetched = {}; // name → bytes, kept so that starting again needs no network
let sandbox = null;
let interrupt = null; // ends the run under way

async function download(signal, onShare) {
  const missing = Object.entries(manifest.files).filter(([name]) => !fetched[name]);
  const total = missing.reduce((sum, [, file]) => sum + file.bytes, 0);
  let received = 0;
  const outcomes = await Promise.allSettled(missing.map(async ([name, file]) => {
    const response = await fetch(new URL(file.path, window.tritonRunner.root), { signal });
    if (!response.ok) throw new Error(`${name}: status ${response.status}`);
    const counter = new TransformStream({
      transform(chunk, stream) {
        if (!signal.aborted) onShare((received += chunk.length) / total);
        stream.enqueue(chunk);
      },
    });
    const bytes = await new Response(response.body.pipeThrough(counter)).arrayBuffer();
    if (bytes.byteLength !== file.bytes) throw new Error(`${name} has the wrong length`);
    fetched[name] = bytes;
  }));
  signal.throwIfAborted();
  const failure = outcomes.find((outcome) => outcome.reason)?.reason;
  if (failure) throw new Error(`Python could not be fetched (${failure.message}). Run again, or reload the page.`);
}

class Sandbox {
  constructor() {
    const [talk, failures] = [new MessageChannel(), new MessageChannel()];
    const source = new TextDecoder().decode(fetched["worker.js"]);
    this.frame = window.tritonRunner.html("iframe", { sandbox: "allow-scripts", hidden: "", title: "Python", srcdoc: FRAME });
    this.frame.onload = () => this.frame.contentWindow.postMessage(source, "*", [talk.port2, failures.port2]);
    document.body.append(this.frame);
    this.port = talk.port1;
    this.failures = failures.port1;
    this.share = 0; // of its start-up
    this.ready = this.ask({ files: fetched }, ({ share }) => this.onShare?.((this.share = share)));
    this.ready.catch(() => {}); // the next run reports it
  }

  // Sends a message, and passes on what comes back until the answer does.
  ask(message, onNews) {
    let count = 0;
    return new Promise((resolve, reject) => {
      const fail = (why) => reject(new Error(`Python broke down (${String(why).slice(0, 200)}). Run again to restart it.`));
      this.failures.onmessage = ({ data }) => fail(data);
      this.port.onmessage = ({ data }) => {
        if (++count > MOST_MESSAGES) fail("it sent too many messages");
        else if (data?.failure) fail(data.failure);
        else if (data?.answer) {
          this.port.onmessage = null;
          resolve(data);
        } else onNews(data ?? {});
      };
      this.port.postMessage(message);
    });
  }
}

// Ends the worker, whatever it is doing.
export function discard() {
  sandbox?.port.close();
  sandbox?.frame.remove();
  sandbox = null;
}

// Starting takes seconds, so the next Python starts while the reader is still editing.
function restart() {
  discard();
  sandbox = new Sandbox();
}

// Resolves to Python's result. Rejects with words for the reader, unless `signal` ended it.
export async function run(code, request, { signal: stop, onStage, onOutput, onLine }) {
  interrupt?.("Stopped, to run the other code on this page.");
  const controller = new AbortController();
  const { signal } = controller;
  const ended = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  ended.catch(() => {});
  let timer; // set once the code has been sent
  const end = (why) => {
    if (interrupt !== end) return;
    interrupt = null;
    if (timer) restart();
    else discard();
    controller.abort(new Error(why));
  };
  interrupt = end;
  stop.addEventListener("abort", () => end("Stopped."));

  try {
    if (!sandbox) {
      onStage("Fetching Python…", 0);
      await download(signal, (share) => onStage("Fetching Python…", FETCHING * share));
      sandbox = new Sandbox();
    }
    sandbox.onShare = (share) => onStage("Starting Python…", FETCHING + (1 - FETCHING) * share);
    sandbox.onShare(sandbox.share);
    await Promise.race([ended, sandbox.ready]);

    onStage("Running…");
    let where = "";
    const tooLong = () => end(`Stopped after ${LONGEST_RUN_S} seconds${where}. Is there a loop that never ends?`);
    timer = setTimeout(tooLong, LONGEST_RUN_S * 1000);
    const answered = sandbox.ask({ code, request: JSON.stringify(request) }, ({ output, line }) => {
      if (!Number.isInteger(line)) return onOutput(String(output));
      where = `, on line ${line}`;
      onLine(line);
    });
    const { answer, isBloated } = await Promise.race([ended, answered]);
    if (isBloated) restart(); // WebAssembly never gives memory back
    return JSON.parse(answer);
  } catch (error) {
    end(error.message);
    throw error;
  } finally {
    clearTimeout(timer);
    if (interrupt === end) interrupt = null;
  }
}
