// Dragging, pinching and the wheel, turned into a camera's `pan(right, down)` and `zoom(factor, x, y)`.
const CLICK_SLACK = 5;

/** `grab(event)` may return `{ move, end }`, which then get a drag's start and end instead of the camera. */
export function followGestures(element, camera, { hover, pick, leave, grab }) {
  const pointers = new Map();
  let travelled = 0;
  let drag;
  const on = (name, handler) => element.addEventListener(name, handler, { passive: false });

  on("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = 0;
    const taken = pointers.size === 1 && grab?.(event);
    drag = taken && { ...taken, start: pointers.get(event.pointerId) };
  });
  on("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return hover?.(x, y);
    const [lastX, lastY] = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    travelled += Math.hypot(x - lastX, y - lastY);
    if (drag) return drag.move?.(drag.start, [x, y]);
    if (!other) return camera.pan(lastX - x, lastY - y);
    const reach = (fromX, fromY) => Math.hypot(fromX - other[0], fromY - other[1]) || 1;
    camera.zoom(reach(x, y) / reach(lastX, lastY), ...other);
  });
  on("lostpointercapture", ({ pointerId }) => {
    if (drag && travelled >= CLICK_SLACK) drag.end(drag.start, pointers.get(pointerId));
    drag = null;
    pointers.delete(pointerId);
  });
  on("pointerleave", () => leave?.());
  on("click", (event) => travelled < CLICK_SLACK && pick(event.offsetX, event.offsetY, event));
  on("wheel", (event) => {
    event.preventDefault();
    // A touchpad's pinch arrives as small turns of the wheel with Ctrl held.
    camera.zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), event.offsetX, event.offsetY);
  });
}
