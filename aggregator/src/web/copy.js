// Copies the address that has the page's times fixed.

/**
 * `navigator.clipboard` is missing on a page that is served without TLS, so a copy event carries the text.
 * @param {string} text
 * @returns {boolean} Whether the browser allowed it.
 */
function copy(text) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isCopied;
}

document.addEventListener("click", (event) => {
  const [link, notice] = ["permanent", "copied"].map((id) => document.getElementById(id));
  if (event.target instanceof Element && event.target.id === "copy" && link && notice) {
    // `location.href` leaves out a token that was typed into the address, and `link.href` would not.
    const address = new URL(link.getAttribute("href") ?? "", location.href).href;
    notice.textContent = copy(address) ? "The address was copied." : "The browser does not allow copying.";
    setTimeout(() => notice.replaceChildren(), 5_000);
  }
});
