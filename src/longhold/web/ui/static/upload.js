// Send packages and schemas to the HTTP API.

const csrfToken = document.querySelector("meta[name=csrf]").content;
// The API's messages name commands and options in brackets, which are of no use in a browser.
const SHELL_ADVICE = / \(`(?:longhold |--)[^`]*`\)/g;

// This uses XMLHttpRequest, because fetch does not report the progress of an upload.
function post(request, url, type, body) {
  return new Promise((resolve, reject) => {
    request.open("POST", url);
    request.responseType = "json";
    request.setRequestHeader("Content-Type", type);
    request.setRequestHeader("X-CSRF-Token", csrfToken);
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else reject(new Error(request.response?.detail?.replace(SHELL_ADVICE, "") ?? `the server has answered ${request.status}`));
    };
    request.onerror = () => reject(new Error("the connection broke, or the file could not be read"));
    request.onabort = () => reject(new Error("it was stopped"));
    request.send(body);
  });
}

function linkTo(job) {
  return Object.assign(document.createElement("a"), { href: `/jobs/${job.id}`, textContent: `job ${job.id}` });
}

// Return the job once it has ended, or null if the server does not say.
async function endOf(job) {
  try {
    while (!job.ended || job.next) {
      const response = await fetch(`/api/v1/tickets/${job.next ?? job.id}?wait=2`);
      if (!response.ok) return null;
      job = await response.json();
    }
    return job;
  } catch {
    return null;
  }
}

function setUpPackageForm(form) {
  const identifier = form.elements.identifier;
  const heldNote = document.getElementById("held");
  const picker = form.querySelector("[type=file]");
  let queue = Promise.resolve();
  let watching = Promise.resolve(); // A browser has few connections to a server, so one job is watched at a time.
  let held = []; // The chosen files wait here until the form is valid.

  function add(file, isFolder) {
    const row = document.getElementById("upload").content.firstElementChild.cloneNode(true);
    const [name, outcome, stop, bar] = ["strong", ".outcome", "button", "progress"].map((selector) => row.querySelector(selector));
    const options = [...new FormData(form)].map(([key, value]) => [key, value.trim()]).filter(([, value]) => value);
    const url = `${form.action}?${new URLSearchParams([["name", file.name], ...options])}`;
    const request = new XMLHttpRequest();
    let fault = isFolder ? "pack the folder as a zip or tar first" : file.size > form.dataset.limit && "it is too large";
    const typed = identifier.value.trim();
    name.textContent = typed ? `${file.name} as ${typed}` : file.name;
    outcome.textContent = "Waiting";
    row.dataset.uploading = "";
    document.getElementById("uploads").append(row);
    stop.onclick = () => {
      fault = "it was stopped";
      outcome.textContent = "Stopped";
      request.abort();
    };
    request.upload.onprogress = ({ loaded, total }) => {
      bar.value = total ? loaded / total : 1;
      outcome.textContent = `${Math.floor(100 * bar.value)}%`;
    };

    function fail(...parts) {
      outcome.replaceChildren(...parts);
      outcome.classList.add("fault");
      identifier.value ||= typed; // The corrected package needs the same identifier.
    }

    async function showEnd(started) {
      const job = await endOf(started);
      if (!job) outcome.replaceChildren("Uploaded. For the result, see ", linkTo(started));
      else if (job.state === "done") outcome.replaceChildren(job.outcome ? "Stored: " : "Valid, not stored: ", linkTo(job));
      else fail(job.error_code === "refused" ? "Refused. For the reasons, see " : "Not stored. For the reason, see ", linkTo(job));
    }

    // Upload one file at a time, so that a metadata update arrives after its package.
    queue = queue.then(async () => {
      try {
        if (fault) throw new Error(fault);
        const job = await post(request, url, "application/octet-stream", file);
        outcome.replaceChildren("Being checked: ", linkTo(job));
        watching = watching.then(() => showEnd(job));
      } catch (error) {
        fail(`Not uploaded: ${error.message}`);
      }
      bar.remove();
      stop.remove();
      delete row.dataset.uploading;
    });
  }

  function startHeld() {
    const isAmbiguous = held.length > 1 && identifier.value.trim() && !form.elements.add.checked;
    identifier.setCustomValidity(isAmbiguous ? "An identifier is for one package at a time." : "");
    if (held.length && form.reportValidity()) {
      for (const [file, isFolder] of held.splice(0)) add(file, isFolder);
      // Otherwise the next package would become a version of this one.
      if (!form.elements.check.checked && !form.elements.add.checked) identifier.value = "";
    }
    heldNote.hidden = !held.length;
    heldNote.firstChild.textContent = `Not uploaded yet: ${held.map(([file]) => file.name).join(", ")}. Complete the fields above.`;
  }

  function addAll(files, entries = []) {
    held = [...files].map((file, index) => [file, entries[index]?.isDirectory]);
    picker.value = "";
    startHeld();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    startHeld();
  };
  identifier.oninput = () => identifier.setCustomValidity("");
  picker.onchange = () => addAll(picker.files);
  document.ondragover = (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  };
  document.ondragleave = () => form.classList.remove("dragging");
  document.ondrop = (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    addAll(event.dataTransfer.files, items.map((item) => item.webkitGetAsEntry()));
  };
  addEventListener("beforeunload", (event) => document.querySelector("[data-uploading]") && event.preventDefault());
}

function readAsBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, reader.result.split(",")[1] ?? ""]);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function setUpSchemaForm(form) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const button = form.querySelector("button");
    button.disabled = true;
    try {
      const files = Object.fromEntries(await Promise.all([...form.querySelector("input").files].map(readAsBase64)));
      await post(new XMLHttpRequest(), form.action, "application/json", JSON.stringify({ files }));
      location = "/manage?done=saved";
    } catch (error) {
      Object.assign(form.querySelector("[role=alert]"), { textContent: `Not added: ${error.message}`, hidden: false });
      button.disabled = false;
    }
  };
}

for (const [id, setUp] of [["deposit", setUpPackageForm], ["schemas", setUpSchemaForm]]) {
  const form = document.getElementById(id);
  if (form) setUp(form);
}
