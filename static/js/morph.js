// Makes an element like another by changing only what differs, so that focus, a ticked box,
// an open <details> and selected text outlive an update.

function morphAttributes(element, model) {
  const isUsers = (name) => name === "open";
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name) && !isUsers(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) !== value && !isUsers(name)) element.setAttribute(name, value);
  }
}

// A button must never turn into another under the pointer, so its value is part of what it is.
const identity = (node) => `${node.nodeName} ${node.id ?? ""} ${node.getAttribute?.("value") ?? ""}`;

export function morph(element, model) {
  if (element.nodeType !== Node.ELEMENT_NODE) {
    if (element.data !== model.data) element.data = model.data;
    return;
  }
  morphAttributes(element, model);
  const spare = [...element.childNodes];
  const children = [...model.childNodes].map((wanted) => {
    const index = spare.findIndex((child) => identity(child) === identity(wanted));
    if (index < 0) return wanted;
    const [child] = spare.splice(index, 1);
    morph(child, wanted);
    return child;
  });
  arrange(element, children);
}

/** Gives `parent` exactly these children. One that has the focus is never moved. */
export function arrange(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
