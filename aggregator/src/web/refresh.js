// Brings the page up to date in place, and says so whenever what is shown is not current.
// Nodes that stay are kept, and with them the scroll, the focus, the selection and what was typed.

const period = 1000 * Number(document.body.dataset.refresh);
let shownAt = Date.now();
let isSelectionOld = false;

/**
 * @param {string} message Empty while the page is current.
 * @returns {void}
 */
function markStale(message) {
  const banner = document.getElementById("stale");
  if (banner) {
    banner.textContent = message;
    banner.hidden = !message;
  }
  document.title = (message ? "Out of date · " : "") + document.title.replace(/^Out of date · /, "");
}

/**
 * @param {string} why
 * @returns {string}
 */
function withAge(why) {
  return `${why} What is shown is from ${Math.round((Date.now() - shownAt) / 1000)} s ago.`;
}

/**
 * @param {Node} node
 * @returns {string} What tells it from its siblings. Those with the same are paired in their order.
 */
function keyOf(node) {
  if (!(node instanceof Element)) {
    return node.nodeName;
  }
  const heading = node.matches("section") ? node.querySelector("h2")?.textContent : null;
  return `${node.nodeName} ${node.id || (node.getAttribute("data-key") ?? heading ?? node.getAttribute("href"))}`;
}

/**
 * @param {Node} node
 * @returns {boolean}
 */
function isSelected(node) {
  const selection = document.getSelection();
  return selection !== null && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/**
 * @param {Node} old
 * @param {Node} fresh
 * @returns {void}
 */
function update(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    updateAttributes(old, fresh);
    updateChildren(old, fresh);
  } else if (old.nodeValue !== fresh.nodeValue && isSelected(old)) {
    isSelectionOld = true;
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function updateAttributes(old, fresh) {
  // The reader opens and closes a group.
  const names = [...old.getAttributeNames(), ...fresh.getAttributeNames()].filter((name) => name !== "open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) {
      old.removeAttribute(name);
    } else if (value !== old.getAttribute(name)) {
      old.setAttribute(name, value);
    }
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function updateChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of [...old.childNodes].toReversed()) {
    const like = unpaired.get(keyOf(child)) ?? [];
    like.push(child);
    unpaired.set(keyOf(child), like);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = unpaired.get(keyOf(child))?.pop();
    if (kept) {
      update(kept, child);
    }
    return kept ?? child;
  });
  [...unpaired.values()].flat().forEach((child) => child.remove());

  // A node that is moved loses its focus and its selection, so the others move around the one that is in use.
  const isInUse = (/** @type {Node} */ child) => child.contains(document.activeElement) || isSelected(child);
  let next = old.firstChild;
  for (const child of children) {
    if (child === next || (child.parentNode === old && isInUse(child))) {
      next = child.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
}

/** @returns {Promise<string>} Why the page is not current, or nothing if it is. */
async function refresh() {
  const answer = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(35_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const [old, fresh] = [document, page].map((one) => one.querySelector("main"));
  if (!old || !fresh || answer.status >= 500) {
    const cause = page.querySelector(".failure, .mistake")?.textContent ?? "Load the page again.";
    return withAge(`The answer was an error (HTTP ${answer.status}). ${cause}`);
  }
  isSelectionOld = false;
  update(old, fresh);
  document.body.classList.toggle("has-old-selection", isSelectionOld);
  document.title = page.title;
  shownAt = Date.now();
  return "";
}

for (;;) {
  await new Promise((resume) => setTimeout(resume, period));
  if (document.hidden) {
    markStale(withAge("The page was paused while it was hidden."));
    continue;
  }
  const late = setTimeout(() => markStale(withAge("The aggregator is slow to answer.")), 3_000);
  markStale(await refresh().catch(() => withAge("The aggregator does not answer.")));
  clearTimeout(late);
}
