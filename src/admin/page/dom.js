// Building elements. A string only ever becomes a text node, so untrusted text can't become markup.

/**
 * @typedef {Node | string | null | false} Child
 * @typedef {Record<string, string | number>} Attributes
 */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Has a screen reader say the text.
 * @param {string} text
 */
export function announce(text) {
  byId("announcer").textContent = text;
}

/**
 * Elements with the same `data-key` before and after keep their focus, their scrolling and whether they are open.
 * @param {HTMLElement} parent
 * @param {Node} content
 */
export function replace(parent, content) {
  const keyed = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("[data-key]")]);
  /** @param {HTMLElement} it */
  const state = (it) => ({
    focus: it === document.activeElement,
    scroll: { left: it.scrollLeft, top: it.scrollTop },
    open: it.hasAttribute("open"),
  });
  const before = new Map(keyed().map((element) => [element.dataset.key, state(element)]));
  const hadFocus = parent.contains(document.activeElement);
  parent.replaceChildren(content);
  for (const element of keyed()) {
    const was = before.get(element.dataset.key);
    if (was?.open) element.setAttribute("open", "");
    if (was) element.scrollTo(was.scroll);
    if (was?.focus) element.focus({ preventScroll: true });
  }
  if (hadFocus && !parent.contains(document.activeElement)) {
    /** @type {HTMLElement | null} */ (parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

/**
 * Leaves the same text alone, or a screen reader would repeat an alert.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
