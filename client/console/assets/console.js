// Every page works without this script. It adds periodic refresh and prevents double submission.
"use strict";

// isInUse reports whether replacing node would discard focus, a selection, a form or an open disclosure.
function isInUse(node) {
  const stateful = "form, details[open]";
  const selection = getSelection();
  return node.contains(document.activeElement) ||
    (!selection.isCollapsed && selection.containsNode(node, true)) ||
    (node instanceof Element && (node.matches(stateful) || node.querySelector(stateful) !== null));
}

// patchNode updates current to match next, except for the nodes that are in use. Children are paired
// by id if all of them have one, and otherwise by index.
function patchNode(current, next) {
  if (current.isEqualNode(next) || current.nodeName === "FORM") return;
  if (!isInUse(current)) return current.replaceWith(next);
  if (current === document.activeElement && current.nodeName !== "MAIN") return;
  const children = [...current.children], nextChildren = [...next.children];
  if ([...children, ...nextChildren].every((child) => child.id)) return patchChildrenByID(current, children, nextChildren);
  if (children.length === nextChildren.length && children.every((child, i) => child.nodeName === nextChildren[i].nodeName)) {
    children.forEach((child, i) => patchNode(child, nextChildren[i]));
  }
}

function patchChildrenByID(parent, children, nextChildren) {
  const nextIDs = new Set(nextChildren.map((child) => child.id));
  children.filter((child) => !nextIDs.has(child.id) && !isInUse(child)).forEach((child) => child.remove());
  let previous = null;
  for (const next of nextChildren) {
    const current = children.find((child) => child.id === next.id);
    if (current) patchNode(current, next);
    else if (previous) previous.after(next);
    else parent.prepend(next);
    previous = document.getElementById(next.id);
  }
}

async function refreshPage() {
  const warning = document.getElementById("stale");
  try {
    const response = await fetch(refreshToggle.dataset.url, { redirect: "error", signal: AbortSignal.timeout(15000) });
    // A page must not outlive the permission to see it.
    if ([401, 403, 404].includes(response.status)) return location.reload();
    if (!response.ok) throw new Error(`refresh failed with HTTP ${response.status}`);
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    if (next.documentElement.lang !== document.documentElement.lang) return;
    refreshToggle.dataset.url = next.getElementById("refresh").dataset.url;
    for (const id of ["main", "updated"]) patchNode(document.getElementById(id), next.getElementById(id));
    warning.hidden = true;
  } catch {
    warning.hidden = false;
  }
}

const refreshToggle = document.getElementById("refresh");
if (refreshToggle) {
  refreshToggle.parentElement.hidden = false;
  const scheduleRefresh = () => setTimeout(async () => {
    if (refreshToggle.checked && !document.hidden) await refreshPage();
    scheduleRefresh();
  }, Number(refreshToggle.dataset.interval));
  scheduleRefresh();
}

addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  else if (event.target.method === "post") event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => { form.ariaBusy = null; }));
