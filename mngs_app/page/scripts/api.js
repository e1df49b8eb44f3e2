// Talking to the server. Addresses are relative, so the page also works behind a path prefix.
import { connection, report, whenOnline } from "./connection.js";
import { announce } from "./events.js";

const POLL_MS = 250;
// A request that fails this often, while others succeed, is itself at fault.
const ATTEMPTS = 3;
// A proxy answers these for a server that is down.
const GATEWAY_ERRORS = [502, 504];
let pin;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** From now on, every request is answered from the version that this names. */
export const pinTo = (version) => (pin = version);

/** Lists repeat their key; empty values are left out. */
export function toQuery(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value].flat().map((v) => [key, v]));
  const text = new URLSearchParams(pairs.filter(([, v]) => v != null && v !== "")).toString();
  return text && `?${text}`;
}

export const url = (path, values) => `api/${path}${toQuery({ pin, ...values })}`;
export const thumbnailUrl = (id) => url(`images/${encodeURIComponent(id)}/thumbnail`);
export const previewUrl = (id, side) => url(`images/${encodeURIComponent(id)}/preview`, { side });

/** One attempt. */
export async function send(path, values, options) {
  const response = await fetch(url(path, values), options).catch((error) => {
    if (error.name === "AbortError") throw error;
  });
  if (!response || GATEWAY_ERRORS.includes(response.status)) {
    report("offline");
    throw new ApiError(0, "The server does not answer. Is mngs serve still running?");
  }
  report(response.status === 401 ? "locked" : "online");
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (problem.newest) announce("outdated");
  throw new ApiError(response.status, problem.error ?? `The server answered ${response.status}.`);
}

/** Waits for work that the server does in the background. A read also waits out a lost connection. */
export async function request(path, values, { onProgress, ...options } = {}) {
  for (let failures = 0; ;) {
    try {
      const response = await send(path, values, options);
      if (response.status !== 202) return response;
      onProgress?.(await response.json());
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    } catch (error) {
      if (options.method || connection === "online" || ++failures === ATTEMPTS) throw error;
      await whenOnline();
    }
  }
}

export const get = async (path, values, signal, onProgress) =>
  (await request(path, values, { signal, onProgress })).json();

/** The results of every page of a list. */
export async function getAll(path, values, signal) {
  const results = [];
  for (let offset = 0; offset != null;) {
    const page = await get(path, { ...values, offset }, signal);
    results.push(...page.results);
    offset = page.next;
  }
  return results;
}

export async function post(path, body, values) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(path, values, options)).json();
}
