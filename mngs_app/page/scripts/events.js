// How the parts of the page tell each other of a change.
//
//   route       the address changed            connection  the server came or went
//   version     another version is on show     outdated    the server no longer holds that one
//   marks       someone decided something      selection   images were selected or let go
//   drawn       a view has been drawn

const bus = new EventTarget();

export const announce = (name, detail) => bus.dispatchEvent(new CustomEvent(name, { detail }));

export const on = (name, listener, signal) => bus.addEventListener(name, listener, { signal });

export const next = (name) => new Promise((resolve) => bus.addEventListener(name, resolve, { once: true }));
