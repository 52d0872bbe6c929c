// The list of a holding's files: select all, and say what the download button will fetch.

const selection = document.getElementById("selection");
const boxes = [...(selection?.querySelectorAll("[name=name]") ?? [])];

if (boxes.length) {
  const all = selection.querySelector("[data-picks-all]");
  const button = selection.querySelector("[data-counts-selection]");
  const forFolder = button.textContent;

  function update(event) {
    if (event.target === all) for (const box of boxes) box.checked = all.checked;
    const chosen = boxes.filter((box) => box.checked).length;
    all.checked = chosen === boxes.length;
    button.textContent = chosen ? `Download ${chosen} selected as a zip` : forFolder;
  }

  all.hidden = false;
  selection.addEventListener("change", update);
  addEventListener("pageshow", update);
}

// A form cannot hold a path that is not UTF-8, so the address is put together here.
for (const form of document.querySelectorAll("[data-keeps-path]")) {
  form.addEventListener("submit", (event) => {
    const fields = new URLSearchParams(new FormData(form));
    fields.delete("path");
    event.preventDefault();
    event.stopPropagation();
    location.assign(`${form.action}?${form.dataset.keepsPath}&${fields}`);
  });
}
