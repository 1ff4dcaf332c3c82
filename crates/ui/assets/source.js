// Where data comes from: the server that sent the page, or the page's own file.
//
// Drawing never waits. It reads `{ value, error }`, which has neither at first, and is done again
// when one arrives.

const MAX_PAGE = 10_000;
const MIN_POLL_MS = 2000;
const MAX_STATUS_POLL_MS = 4000;
/** What was slow to get is asked for less often, so that watching takes little from the run. */
const POLL_TIMES_COST = 60;
/** The version of data that may change at any time. */
const CHANGING = "changing";

const embedded = document.getElementById("data");
const file = embedded && JSON.parse(embedded.textContent);
export const isLive = !file;

const entries = new Map();
let wanted = new Map();

/** `get` is called again when `version` changes. */
function read(key, get, version, maxPause = Number.POSITIVE_INFINITY) {
  if (!entries.has(key)) entries.set(key, {});
  wanted.set(key, { get, version, maxPause });
  return entries.get(key);
}

/** Runs `draw`, and forgets the data that neither it nor the drawing before has read. */
export function track(draw) {
  const before = wanted;
  wanted = new Map();
  draw();
  for (const key of entries.keys()) {
    if (!wanted.has(key) && !before.has(key)) entries.delete(key);
  }
}

/** Gets what the last drawing read and is missing or old, and calls `redraw` as each arrives. */
export function refresh(redraw) {
  for (const [key, { get, version, maxPause }] of wanted) {
    const [entry, began] = [entries.get(key), performance.now()];
    const isDue = (version === CHANGING || entry.error) && began >= entry.due;
    if (entry.isLoading || (entry.due && entry.version === version && !isDue)) continue;
    entry.isLoading = true;
    const settle = (result) => {
      const cost = result.error ? 0 : performance.now() - began;
      const pause = Math.min(maxPause, Math.max(MIN_POLL_MS, cost * POLL_TIMES_COST));
      const due = performance.now() + pause;
      Object.assign(entry, { error: null, isLoading: false, version, due }, result);
      redraw();
    };
    get().then(
      (value) => settle({ value }),
      (error) => settle({ error }),
    );
  }
}

export const needsToken = () => !sessionStorage.token;

/** The tab keeps it, so that it need not stay in the address. */
export function setToken(token) {
  sessionStorage.token = token.trim();
  entries.clear();
  wanted.clear();
}

async function request(path, query = {}) {
  const url = `api/v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`;
  // A header cannot carry other characters.
  const token = sessionStorage.token?.replace(/[^ -~]/g, "");
  const reply = await fetch(url, { headers: { authorization: `Bearer ${token}` } }).catch(() => {
    throw new Error("memsweep does not answer. What is shown may be out of date.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) sessionStorage.removeItem("token");
  throw new Error((await reply.json()).error);
}

const one = async (path, query) => (await request(path, query)).json();

async function paged(path, offset, limit) {
  const reply = await request(path, { offset, limit });
  return { items: await reply.json(), total: Number(reply.headers.get("x-total-count")) };
}

async function all(path) {
  const { items, total } = await paged(path, 0, MAX_PAGE);
  const starts = Array.from({ length: Math.ceil(total / MAX_PAGE) - 1 }, (_, n) => n + 1);
  const rest = await Promise.all(starts.map((n) => paged(path, n * MAX_PAGE, MAX_PAGE)));
  return items.concat(...rest.map((page) => page.items));
}

const ask = (get, path, version, ...rest) =>
  read(JSON.stringify([path, rest]), () => get(path, ...rest), version);

export const readSweeps = () => ask(all, ["sweeps"], CHANGING);
export const readComparison = (revisions, query) => {
  const versions = revisions.map((it) => it.version);
  return ask(one, ["compare"], versions.includes(CHANGING) ? CHANGING : versions.join(), query);
};

function unpack(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const FILE_REVISION = {
  status: {},
  overview: () => ({ value: file.overview }),
  questions: () => ({ value: file.questions }),
  scores: () => read("scores", () => unpack(file.scores)),
  question([history, number]) {
    const packed = () => document.querySelectorAll("script.history")[history].textContent;
    const { value, error } = read(history, () => unpack(packed()));
    return { value: value && { ...value, questions: [value.questions[number]] }, error };
  },
};

/** What can be read of a revision. Its status comes first, and says when the rest has changed. */
export function readRevision(name) {
  if (file) return FILE_REVISION;
  const status = read(`status ${name}`, () => one(["sweeps", name]), CHANGING, MAX_STATUS_POLL_MS);
  const sweep = status.value?.sweeps[0];
  const version = sweep?.progress.running ? CHANGING : JSON.stringify(sweep);
  const get = (how, path, ...rest) =>
    sweep ? ask(how, ["sweeps", name, ...path], version, ...rest) : status;
  return {
    status,
    version,
    overview: () => get(one, ["overview"]),
    questions: () => get(all, ["questions"]),
    scores: () => get(all, ["scores"]),
    isRunning: version === CHANGING,
    question: ([history, number]) => get(one, ["histories", history, "questions", number]),
    sessions: (history, offset, limit) =>
      get(paged, ["histories", history, "sessions"], offset, limit),
  };
}
