// Injected before the review page's own scripts. It controls the page's clock, frames and
// responses, and records each input with what was on screen. It reads only the DOM and the network.

const probe = {
  time: 0,
  /** A regular expression. Responses from matching URLs wait in `heldResponses`. */
  holdPattern: null,
  heldResponses: [],
  /** While this is an array, animation frame callbacks wait in it. */
  heldFrames: null,
  activeRequestCount: 0,
  /** Set by the test while it sends input that must not decide a term. */
  isUnintended: false,
  /** The term's label as of the last animation frame. */
  paintedLabel: "",
  idsByLabel: {},
  inputs: [],
  posts: [],
};
window.probe = probe;

performance.now = () => probe.time;
Object.defineProperty(Event.prototype, "timeStamp", { get: () => probe.time });

const getText = (selector) => document.querySelector(selector)?.textContent ?? "";
const nativeRequestAnimationFrame = requestAnimationFrame.bind(window);
const nativeFetch = fetch.bind(window);

window.requestAnimationFrame = (callback) =>
  nativeRequestAnimationFrame((time) => {
    if (probe.heldFrames) return probe.heldFrames.push(callback);
    callback(time);
    probe.paintedLabel = getText("#label");
  });

function collectIds(_key, value) {
  if (value?.label && "id" in value && ("path" in value || "version" in value)) {
    probe.idsByLabel[value.label] = value.id;
  }
  return value;
}

window.fetch = async (url, options) => {
  if (options.method === "POST") probe.posts.push({ url, ...JSON.parse(options.body) });
  probe.activeRequestCount += 1;
  const response = await nativeFetch(url, options);
  const body = JSON.parse(await response.text(), collectIds);
  probe.activeRequestCount -= 1;
  if (probe.holdPattern && new RegExp(probe.holdPattern).test(url)) {
    await new Promise((release) => probe.heldResponses.push({ url, release }));
  }
  // The body is already parsed, so the page handles it before the test's next command.
  return { ok: response.ok, status: response.status, json: async () => body };
};

function readCandidate(element) {
  const nodes = [...element.querySelector(".name").childNodes];
  const label = nodes.find((node) => node.nodeType === Node.TEXT_NODE).textContent.trim();
  return {
    id: probe.idsByLabel[label] ?? null,
    isPrimary: element.matches(".main"),
    isAdditionalParent: Boolean(element.querySelector(".also :checked")),
    isSynonym: Boolean(element.querySelector(".badge.exists")),
  };
}

function recordInput(event) {
  const label = getText("#label");
  const isVisible = label === probe.paintedLabel && !document.querySelector("#term").hidden;
  const bulkButton = document.querySelector("#bulk[open] #bulk-accept:enabled");
  probe.inputs.push({
    name: event.key ?? event.target.closest("button")?.dataset.command ?? event.target.id,
    isIntended: !probe.isUnintended && !event.repeat && event.detail < 2,
    dialog: document.querySelector("dialog[open]")?.id ?? null,
    termId: isVisible ? probe.idsByLabel[label] : null,
    candidates: [...document.querySelectorAll("#choices .option")].map(readCandidate),
    bulkCount: Number(bulkButton?.textContent.match(/\d+/)?.[0] ?? 0),
  });
}
addEventListener("keydown", recordInput, true);
addEventListener("click", recordInput, true);

probe.releaseResponses = (index = 0, count = Infinity) => {
  for (const { release } of probe.heldResponses.splice(index, count)) release();
};

probe.releaseFrames = () => {
  const callbacks = probe.heldFrames ?? [];
  probe.heldFrames = null;
  for (const callback of callbacks) requestAnimationFrame(callback);
};

probe.waitForFrame = () => new Promise(nativeRequestAnimationFrame);

/** Resolves when `predicate` has been true for `frameCount` consecutive frames. */
probe.waitUntil = async (predicate, frameCount = 1, timeoutMs = 30_000) => {
  const deadline = Date.now() + timeoutMs;
  for (let count = 0; count < frameCount; count = predicate() ? count + 1 : 0) {
    if (Date.now() > deadline) throw new Error(`Timeout of ${timeoutMs} ms: ${predicate}`);
    await probe.waitForFrame();
  }
};
