// Talking to the server. Addresses are relative, so the page also works behind a path prefix.

const POLL_MS = 300;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Lists repeat their key; empty values are left out. */
export function toQuery(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value].flat().map((v) => [key, v]));
  const text = new URLSearchParams(pairs.filter(([, v]) => v != null && v !== "")).toString();
  return text && `?${text}`;
}

export async function request(path, values = {}, options = {}) {
  const response = await fetch(`api/${path}${toQuery(values)}`, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, "The server does not answer. Is mngs serve still running?");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.error ?? `The server answered ${response.status}.`);
}

export const get = async (path, values, signal) => (await request(path, values, { signal })).json();

/** The result of work that the server does in the background. */
export async function awaited(path, values, signal, onProgress) {
  for (;;) {
    const response = await request(path, values, { signal });
    if (response.status !== 202) return response.json();
    onProgress?.(await response.json());
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

export const thumbnailUrl = (id) => `api/images/${encodeURIComponent(id)}/thumbnail`;
export const previewUrl = (id, side) => `api/images/${encodeURIComponent(id)}/preview?side=${side}`;
