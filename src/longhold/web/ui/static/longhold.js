// Every page loads this script. It shows local times, guards the sending of forms, and applies live updates.

const NO_ACCESS = 4403;
const SILENCE_MS = 20000;
const DOUBLE_CLICK_MS = 2000;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    if (isNaN(moment)) continue;
    const shifted = new Date(moment - moment.getTimezoneOffset() * 60000).toISOString();
    time.title = time.textContent;
    time.textContent = shifted.slice(0, "seconds" in time.dataset ? 19 : 16).replace("T", " ");
  }
}

// Change only the nodes that differ, so that the focus, the selection and the scroll position are kept.
function morph(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(node);
    else if (present.isEqualNode(node)) return;
    // Replace a changed form, because a key press meant for the old form must not submit the new one.
    else if (present.nodeName !== node.nodeName || !node.tagName || node.tagName === "FORM") present.replaceWith(node);
    else {
      for (const name of present.getAttributeNames()) if (!node.hasAttribute(name)) present.removeAttribute(name);
      for (const { name, value } of node.attributes) present.setAttribute(name, value);
      morph(present, node);
    }
  });
}

function keepLive(region, delay = 500) {
  const page = encodeURIComponent(location.pathname + location.search);
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live?page=${page}`);
  const status = document.getElementById("connection");
  let watchdog = setTimeout(onDisconnect, SILENCE_MS);

  function onDisconnect(event) {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    if (event?.code === NO_ACCESS && !document.querySelector("[data-uploading]")) return location.reload();
    document.body.dataset.live = "no";
    status.textContent = "The connection is lost, so this page may be out of date. Trying again…";
    setTimeout(keepLive, delay, region, Math.min(delay * 2, 8000));
  }

  socket.onclose = onDisconnect;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(onDisconnect, SILENCE_MS);
    delay = 500;
    if (data) {
      const fresh = document.createElement("template");
      fresh.innerHTML = data;
      showLocalTimes(fresh.content);
      morph(region, fresh.content);
    }
    document.body.dataset.live = "yes";
    status.textContent = "";
  };
}

// The form is blocked only for a moment, because a form that starts a download leaves the page open.
let lastSent = null;
addEventListener("pageshow", () => (lastSent = null));
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  const form = event.target;
  const content = `${form.getAttribute("action")}?${new URLSearchParams(new FormData(form, event.submitter))}`;
  const isRepeated = lastSent?.content === content && performance.now() - lastSent.time < DOUBLE_CLICK_MS;
  if (isRepeated || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else if (form.getAttribute("method") === "post") lastSent = { content, time: performance.now() };
});

for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.onclick = () => history.back();
}

// Remove the notice from the URL, so that a reload or a bookmark does not show it again.
const address = new URL(location);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

showLocalTimes(document);
const region = document.getElementById("live");
if (region) keepLive(region);
