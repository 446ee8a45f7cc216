// Conveniences only: every page works without this file.
"use strict";

function enhanceSelection(form) {
  const all = form.querySelector("[data-select-all]");
  const boxes = [...form.querySelectorAll("[name=message]")];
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

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  if (response.redirected) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const focused = [...part.querySelectorAll("a")].indexOf(document.activeElement);
    const replacement = fresh.getElementById(part.id);
    part.replaceWith(replacement);
    replacement.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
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

document.querySelectorAll("[data-selection]").forEach(enhanceSelection);
if (document.querySelector("[data-refresh]")) keepFresh();
