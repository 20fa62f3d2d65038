// Where the control with this name is on the screen, in pixels. It may lie above or below the window.
const name = arguments[0];
const CONTROLS = "a, button, input, textarea, label, li, [role], [draggable], cr-link-row, controlled-radio-button, cr-icon-button";
function* controls(root) {
  for (const element of root.querySelectorAll("*")) {
    if (element.matches(CONTROLS)) yield element;
    if (element.shadowRoot) yield* controls(element.shadowRoot);
  }
}
const left = screenX + (outerWidth - innerWidth) / 2, top = screenY + outerHeight - innerHeight;
let found = null;
for (const element of controls(document)) {
  const names = [element.getAttribute("aria-label"), element.placeholder, element.label, element.title, element.textContent];
  if (!names.some((text) => text?.trim?.() === name) || !element.checkVisibility({ visibilityProperty: true })) continue;
  const box = element.getBoundingClientRect();
  if (box.width && box.height) found = [left + box.left, top + box.top, left + box.right, top + box.bottom];
}
return found;
