// Replaces the page's body with a fresh one, and says so whenever what is shown is not current.

const period = 1000 * Number(document.body.dataset.refresh);
let shownAt = Date.now();

/**
 * @param {string} why Empty while the page is current.
 * @returns {void}
 */
function markStale(why) {
  const banner = document.getElementById("stale");
  if (banner) {
    banner.textContent = why && `${why} What is shown is out of date: it is from ${Math.round((Date.now() - shownAt) / 1000)} s ago.`;
    banner.hidden = !why;
  }
  document.title = (why ? "Out of date · " : "") + document.title.replace(/^Out of date · /, "");
}

/** @returns {boolean} Whether the reader is typing into the page, or selecting text in it. */
function isInUse() {
  const isTyping = document.activeElement?.matches("main input, main select") ?? false;
  return isTyping || document.getSelection()?.isCollapsed === false;
}

/** @returns {Promise<string>} Why the page was not replaced, or nothing if it was. */
async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(35_000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const [old, fresh] = [document, page].map((one) => one.querySelector("main"));
  if (!old || !fresh || answer.status >= 500) {
    throw new Error(answer.statusText);
  }
  if (isInUse()) {
    return "The page is paused while text is selected or typed.";
  }
  const focused = [...old.querySelectorAll("a")].findIndex((link) => link === document.activeElement);
  old.replaceWith(fresh);
  fresh.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
  document.title = page.title;
  shownAt = Date.now();
  return "";
}

for (;;) {
  await new Promise((resume) => setTimeout(resume, period));
  if (document.hidden) {
    markStale("The page was paused while it was hidden.");
    continue;
  }
  const late = setTimeout(() => markStale("The aggregator is slow to answer."), 3_000);
  markStale(await refresh().catch(() => "The aggregator does not answer."));
  clearTimeout(late);
}
