// Lines to copy.

import { announce, html } from "./dom.js";

/**
 * @param {string} label
 * @param {string} text
 * @param {string} key
 */
export function snippet(label, text, key) {
  const code = html("pre", { tabindex: 0, role: "group", "aria-label": label, "data-key": `code ${key}` }, text);
  const button = html("button", { type: "button", "data-key": `copy ${key}` }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP to another machine has no clipboard.
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected";
    }
    announce(button.textContent);
  });
  button.addEventListener("blur", () => {
    button.textContent = "Copy";
  });
  return html("div", { class: "snippet" }, code, button);
}
