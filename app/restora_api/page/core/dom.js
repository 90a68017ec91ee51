// Views describe elements with `h`, and `render` makes the document match. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "path", "line"]);
const LIVE = new Set(["value", "checked"]); // The user changes these, so they are compared with the element's own.
const described = new WeakMap(); // Each node's key, tag and properties, as last rendered.

/**
 * Describe an element. `selector` is a tag with optional classes, such as "button.primary".
 * The property `key` identifies it among its siblings, and `mounted` is called once it is in the document.
 */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, class: extra, ...own } = properties ?? {};
  const names = [...classes, extra].filter(Boolean).join(" ");
  return { tag: tag || "div", key, properties: names ? { class: names, ...own } : own, children };
}

/** Update `parent`'s children in place, so that they keep their focus, scroll position and playback. */
export function render(parent, ...children) {
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.key, node]));
  const nodes = [...keyed(children, "")].map(([key, child]) => {
    const reusable = old.has(key) && described.get(old.get(key)).tag === child.tag;
    return patch(reusable ? old.get(key) : create(child), key, child);
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child without a key is known by its place, which counts the absent children too. */
function* keyed(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (child?.tag) yield [path + (child.key === undefined ? index : `:${child.key}`), child];
    else if (child) yield [path + index, { text: String(child) }];
  }
}

function create({ tag, properties }) {
  if (!tag) return document.createTextNode("");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (properties.mounted) queueMicrotask(() => properties.mounted(node));
  return node;
}

function patch(node, key, { tag, text, properties = {}, children }) {
  const before = described.get(node)?.properties ?? {};
  described.set(node, { key, tag, properties });
  if (!tag) {
    if (node.data !== text) node.data = text;
    return node;
  }
  if (!tag.includes("-")) render(node, ...children); // A custom element renders its own.
  for (const name of Object.keys({ ...before, ...properties })) {
    if (LIVE.has(name) && tag !== "progress" && tag !== "option") {
      if (String(node[name]) !== String(properties[name])) node[name] = properties[name];
    } else if (before[name] !== properties[name]) setProperty(node, name, properties[name]);
  }
  return node;
}

function setProperty(node, name, value) {
  if (name === "mounted") return;
  // The Content-Security-Policy forbids the style attribute, but not the style object.
  if (name === "style") Object.entries(value ?? {}).forEach((pair) => node.style.setProperty(...pair));
  else if (name === "props" || name.startsWith("on")) node[name] = value ?? null;
  else if (value === undefined || value === null || (value === false && !name.startsWith("aria-")))
    node.removeAttribute(name);
  else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}
