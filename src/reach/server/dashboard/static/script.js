// Conveniences only: every page works without this file.
"use strict";

function enhanceSelection(form) {
  const all = form.querySelector("[data-select-all]");
  const boxes = [...form.querySelectorAll("tbody [type=checkbox]")];
  const update = (event) => {
    if (event?.target === all) boxes.forEach((box) => (box.checked = all.checked));
    const count = boxes.filter((box) => box.checked).length;
    all.checked = count === boxes.length;
    all.indeterminate = count > 0 && !all.checked;
    form.querySelector("[data-selected]").textContent = `${count} selected`;
    form.querySelectorAll("[name=action]").forEach((button) => (button.disabled = !count));
  };
  all.parentElement.hidden = false;
  form.addEventListener("change", update);
  window.addEventListener("pageshow", update);
  update();
}

const purpose = (control) => control.getAttribute("href") ?? control.getAttribute("aria-label");

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (response.redirected) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    // Replacing a button while it is pressed would lose the click.
    if (part.querySelector("button:active")) continue;
    const focused = document.activeElement;
    const replacement = fresh.getElementById(part.id);
    const hadFocus = part.contains(focused);
    part.replaceWith(replacement);
    const twin = [...replacement.querySelectorAll("a, button")].find((each) => purpose(each) === purpose(focused));
    if (hadFocus) twin?.focus({ preventScroll: true });
  }
}

async function keepFresh() {
  const offline = document.getElementById("offline");
  for (;;) {
    const seconds = document.querySelector("[data-refresh]").dataset.refresh;
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    offline.hidden = await refresh().then(() => true, () => false);
  }
}

// The server knows a form that it gets twice, but its replica does not.
function submitOnce(event) {
  const form = event.target;
  if (!form.elements.once) return;
  if (form.ariaBusy === "true") return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = "false"), 10000); // the request may have been stopped
}

// The second half of a slow double click lands on the next page, perhaps on a button that undoes the first.
let sawFirstClick = false;
function ignoreLeftoverClick(event) {
  if (event.detail === 1) sawFirstClick = true;
  if (event.detail > 1 && !sawFirstClick) event.preventDefault();
}

document.addEventListener("submit", submitOnce);
document.addEventListener("click", ignoreLeftoverClick);
// A page that Back restores from memory would show what was true before a decision.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
document.querySelectorAll("[data-selection]").forEach(enhanceSelection);
if (document.querySelector("[data-refresh]")) keepFresh();
