// Send packages and schemas to the HTTP API.

const csrfToken = document.querySelector("meta[name=csrf]").content;

// This uses XMLHttpRequest, because fetch does not report the progress of an upload.
function post(request, url, type, body) {
  return new Promise((resolve, reject) => {
    request.open("POST", url);
    request.responseType = "json";
    request.setRequestHeader("Content-Type", type);
    request.setRequestHeader("X-CSRF-Token", csrfToken);
    request.onload = () => {
      if (request.status < 300) resolve(request.response);
      else reject(new Error(request.response?.detail ?? `the server has answered ${request.status}`));
    };
    request.onerror = () => reject(new Error("the connection broke, or the file could not be read"));
    request.onabort = () => reject(new Error("it was stopped"));
    request.send(body);
  });
}

function setUpPackageForm(form) {
  const picker = form.querySelector("[type=file]");
  let queue = Promise.resolve();

  function add(file, isFolder) {
    const row = document.getElementById("upload").content.firstElementChild.cloneNode(true);
    const [name, outcome, stop, bar] = ["strong", ".outcome", "button", "progress"].map((selector) => row.querySelector(selector));
    const options = [...new FormData(form)].map(([key, value]) => [key, value.trim()]).filter(([, value]) => value);
    const url = `${form.action}?${new URLSearchParams([["name", file.name], ...options])}`;
    const request = new XMLHttpRequest();
    let fault = isFolder ? "pack the folder as a zip or tar first" : file.size > form.dataset.limit && "it is too large";
    name.textContent = file.name;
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
    // Upload one file at a time, so that a metadata update arrives after its package.
    queue = queue.then(async () => {
      try {
        if (fault) throw new Error(fault);
        const ticket = await post(request, url, "application/octet-stream", file);
        const link = Object.assign(document.createElement("a"), { href: `/jobs/${ticket.id}`, textContent: `ticket ${ticket.id}` });
        outcome.replaceChildren("Uploaded: ", link);
      } catch (error) {
        outcome.textContent = `Not uploaded: ${error.message}`;
        outcome.classList.add("fault");
        bar.remove();
      }
      stop.remove();
      delete row.dataset.uploading;
    });
  }

  function addAll(files, entries = []) {
    const identifier = form.elements.identifier;
    const isAmbiguous = files.length > 1 && identifier.value.trim();
    identifier.setCustomValidity(isAmbiguous ? "An identifier is for one package at a time." : "");
    if (form.reportValidity()) {
      [...files].forEach((file, index) => add(file, entries[index]?.isDirectory));
      identifier.value = ""; // Otherwise the next package would become a version of this one.
    }
    picker.value = "";
  }

  form.onsubmit = (event) => event.preventDefault();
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
    try {
      const files = Object.fromEntries(await Promise.all([...form.querySelector("input").files].map(readAsBase64)));
      await post(new XMLHttpRequest(), form.action, "application/json", JSON.stringify({ files }));
      location = "/manage?done=saved";
    } catch (error) {
      Object.assign(form.querySelector("[role=alert]"), { textContent: `Not added: ${error.message}`, hidden: false });
    }
  };
}

for (const [id, setUp] of [["deposit", setUpPackageForm], ["schemas", setUpSchemaForm]]) {
  const form = document.getElementById(id);
  if (form) setUp(form);
}
