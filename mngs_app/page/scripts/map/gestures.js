// Dragging, pinching, the wheel and the keys, turned into moves of the camera.
const STEP = 90;
const CLICK_SLACK = 5;

export function followGestures(canvas, camera, { hover, pick, leave }) {
  const pointers = new Map();
  let travelled = 0;
  const on = (name, handler) => canvas.addEventListener(name, handler, { passive: false });

  on("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travelled = 0;
  });
  on("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return hover(x, y);
    const [lastX, lastY] = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    travelled += Math.hypot(x - lastX, y - lastY);
    if (!other) return camera.pan(lastX - x, lastY - y);
    const reach = (fromX, fromY) => Math.hypot(fromX - other[0], fromY - other[1]) || 1;
    camera.zoom(reach(x, y) / reach(lastX, lastY), ...other);
  });
  on("lostpointercapture", ({ pointerId }) => pointers.delete(pointerId));
  on("pointerleave", leave);
  on("click", (event) => travelled < CLICK_SLACK && pick(event.offsetX, event.offsetY));
  on("wheel", (event) => {
    event.preventDefault();
    // A touchpad's pinch arrives as small turns of the wheel with Ctrl held.
    camera.zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), event.offsetX, event.offsetY);
  });

  const keys = {
    ArrowLeft: () => camera.pan(-STEP, 0),
    ArrowRight: () => camera.pan(STEP, 0),
    ArrowUp: () => camera.pan(0, -STEP),
    ArrowDown: () => camera.pan(0, STEP),
    "+": () => camera.zoom(1.4),
    "=": () => camera.zoom(1.4),
    "-": () => camera.zoom(1 / 1.4),
    0: () => camera.fit(),
    Enter: () => pick(canvas.clientWidth / 2, canvas.clientHeight / 2),
  };
  on("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
