// Replaces the page's body with a fresh one, and says so when there is none to be had.

/** @returns {boolean} Whether the reader is typing into the page, or selecting text in it. */
function isInUse() {
  const isTyping = document.activeElement?.matches("main input, main select") ?? false;
  return isTyping || document.getSelection()?.isCollapsed === false;
}

/** @returns {Promise<void>} */
async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(35_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const [old, fresh] = [document, page].map((one) => one.querySelector("main"));
  if (!old || !fresh || answer.status >= 500) {
    throw new Error(answer.statusText);
  }
  if (!isInUse()) {
    const focused = [...old.querySelectorAll("a")].findIndex((link) => link === document.activeElement);
    old.replaceWith(fresh);
    fresh.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
    document.title = page.title;
  }
}

for (;;) {
  await new Promise((resume) => setTimeout(resume, 1000 * Number(document.body.dataset.refresh)));
  if (!document.hidden) {
    const isFresh = await refresh().then(() => true, () => false);
    document.getElementById("stale")?.toggleAttribute("hidden", isFresh);
  }
}
