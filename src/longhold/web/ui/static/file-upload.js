// Upload files and folders with tus, and then start the job that archives them.

const AT_ONCE = 4;
const CHUNK_SIZE = 16 * 2 ** 20;
// A connection that broke can keep its file busy on the server for five minutes.
const RETRY_DELAYS = [0, 500, 2000, 5000, ...Array(40).fill(10000)];

const form = document.getElementById("upload");
const [summary, clear, problem, progress, start] = ["chosen", "clear", "problem", "progress", "start"].map((id) =>
  document.getElementById(id),
);
const headers = { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content };
const files = new Map(); // By their relative paths.
const emptyFolders = new Set();
let reading = Promise.resolve(); // Dropped folders are still being listed until this is fulfilled.

const totalSize = () => [...files.values()].reduce((sum, file) => sum + file.size, 0);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function formatSize(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${" kMGT"[power]}B` : counted(bytes, "byte");
}

function showProblem(text) {
  problem.hidden = !text;
  problem.textContent = text && text[0].toUpperCase() + text.slice(1);
}

function showChosen() {
  const folders = emptyFolders.size ? ` and ${counted(emptyFolders.size, "empty folder")}` : "";
  clear.hidden = !files.size && !folders;
  summary.textContent = clear.hidden
    ? "Nothing is chosen yet."
    : `You have chosen ${counted(files.size, "file")} (${formatSize(totalSize())})${folders}.`;
  const tops = new Set([...files.keys(), ...emptyFolders].map((path) => path.split("/")[0]));
  if (form.dataset.folder) {
    const inside = `${unquoted(form.dataset.folder).split("/").pop()}/`;
    const paths = [...files.keys(), ...[...emptyFolders].map((path) => `${path}/`)];
    document.getElementById("same-folder").hidden = clear.hidden || !paths.every((path) => path.startsWith(inside));
  }
  const label = form.elements.label;
  if (label && !label.value && tops.size === 1) label.value = [...tops][0].trim().slice(0, 255);
}

function forgetChosen() {
  files.clear();
  emptyFolders.clear();
  showChosen();
}

// A chosen file must never be left out in silence.
function add(path, file) {
  const other = files.get(path);
  if (other && (other.size !== file.size || other.lastModified !== file.lastModified)) {
    throw new Error(`two different files are called ${path}`);
  }
  if (!other && files.size >= form.dataset.maxFiles) throw new Error(`one upload can have at most ${counted(files.size, "file")}`);
  files.set(path, file);
}

async function addEntry(entry) {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) return add(path, await new Promise((...ways) => entry.file(...ways)));
  const reader = entry.createReader();
  emptyFolders.add(path);
  for (let page; (page = await new Promise((...ways) => reader.readEntries(...ways))).length; ) {
    emptyFolders.delete(path);
    for (const child of page) await addEntry(child);
  }
}

function choose(addAll) {
  if (form.dataset.uploading) return;
  showProblem("");
  summary.textContent = "Listing the files…";
  reading = reading.then(addAll).then(showChosen, (error) => {
    forgetChosen();
    showProblem(`the selection was cleared, because of this problem: ${error.message}`);
  });
}

async function call(method, path, body) {
  const request = { method, headers: { ...headers, "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(form.action + path, request).catch(() => {
    throw new Error("the server cannot be reached.");
  });
  if (!response.ok) throw new Error(explain(response.status, await response.text()));
  return response.json();
}

function explain(status, body) {
  if (status === 401) return "your session has ended. Reload the page, and sign in again.";
  try {
    return JSON.parse(body).detail.replace(/ \(`[^`]*`\)/g, "").replace(/\.?$/, ".");
  } catch {
    return status ? `the server answered with the status ${status}.` : "the connection was lost, or a file has changed.";
  }
}

// The HTTP API writes a byte that is not UTF-8 as a lone surrogate.
function unquoted(text) {
  return text.replace(/%(..)/g, (_, hex) => (hex === "25" ? "%" : String.fromCharCode(0xdc00 + parseInt(hex, 16))));
}

async function begin() {
  const { label, group, note, same } = Object.fromEntries(new FormData(form));
  let { holding, folder } = form.dataset;
  if (same && !document.getElementById("same-folder").hidden) folder = folder.replace(/\/[^/]*$/, "") || "/";
  const where = holding ? { holding: +holding, folder: unquoted(folder) } : { label: label.trim(), group };
  const upload = await call("POST", "", { ...where, note: note.trim() || null, files: files.size, size: totalSize() });
  form.dataset.upload = upload.id;
  for (const field of form.querySelectorAll(".filters :is(input, select), [name=same]")) field.disabled = true;
  history.replaceState(null, "", `/upload?resume=${upload.id}`);
}

function send(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    new tus.Upload(file, {
      endpoint: `${form.action}/${form.dataset.upload}/files`,
      headers,
      metadata: { path, mtime: file.lastModified },
      chunkSize: CHUNK_SIZE,
      uploadDataDuringCreation: true,
      storeFingerprintForResuming: false,
      retryDelays: RETRY_DELAYS,
      // The default gives up while the browser is offline, and repeats a request that a full disk has refused.
      onShouldRetry: (error) => [0, 408, 409, 502, 503, 504].includes(error.originalResponse?.getStatus() ?? 0),
      onProgress,
      onSuccess: resolve,
      onError({ originalResponse: response }) {
        reject(new Error(`the file ${path} was not uploaded: ${explain(response?.getStatus(), response?.getBody())}`));
      },
    }).start();
  });
}

async function sendAll() {
  const { arrived } = await call("GET", `/${form.dataset.upload}`);
  const done = new Set(arrived.map((file) => `${file.size} ${file.mtime_ms} ${file.path}`));
  const waiting = [...files].filter(([path, file]) => !done.has(`${file.size} ${file.lastModified} ${path}`)).reverse();
  const total = totalSize();
  let sentFiles = files.size - waiting.length;
  let sentBytes = waiting.reduce((rest, [, file]) => rest - file.size, total);
  progress.hidden = false;

  async function work() {
    for (let next; (next = waiting.pop()); ) {
      let before = 0;
      const advance = (bytes) => {
        sentBytes += bytes - before;
        before = bytes;
        progress.firstChild.value = (sentBytes + sentFiles * 1e5) / (total + files.size * 1e5);
        progress.lastChild.textContent =
          `${sentFiles.toLocaleString("en")} of ${counted(files.size, "file")}, ${formatSize(sentBytes)} of ${formatSize(total)}`;
      };
      await send(...next, advance).catch((error) => {
        waiting.length = 0;
        throw error;
      });
      sentFiles += 1;
      advance(next[1].size);
    }
  }

  const failed = (await Promise.allSettled(Array.from({ length: AT_ONCE }, work))).find((one) => one.reason);
  if (failed) throw failed.reason;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.dataset.uploading) return;
  form.dataset.uploading = "yes";
  start.textContent = "Uploading…";
  try {
    await reading;
    if (!files.size && !emptyFolders.size) throw new Error("choose the files or the folder to upload.");
    showProblem("");
    if (!form.dataset.upload) await begin();
    await sendAll();
    const listed = [...files].map(([path, file]) => ({ path, size: file.size, mtime_ms: file.lastModified }));
    const job = await call("POST", `/${form.dataset.upload}/finish`, { files: listed, folders: [...emptyFolders] });
    delete form.dataset.uploading;
    location.assign(`/jobs/${job.id}`);
  } catch (error) {
    delete form.dataset.uploading;
    start.textContent = form.dataset.upload ? "Continue the upload" : "Upload and archive";
    showProblem(error.message);
  }
});

for (const input of form.querySelectorAll("[type=file]")) {
  const takeFiles = () => {
    const picked = [...input.files];
    input.value = "";
    choose(() => picked.forEach((file) => add(file.webkitRelativePath || file.name, file)));
  };
  input.addEventListener("change", takeFiles);
  if (input.files.length) takeFiles(); // They were chosen before this script had loaded.
}

clear.addEventListener("click", () => form.dataset.uploading || forgetChosen());
addEventListener("beforeunload", (event) => form.dataset.uploading && event.preventDefault());
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  choose(async () => {
    for (const entry of entries) await addEntry(entry);
  });
});
