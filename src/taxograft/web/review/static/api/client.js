// The HTTP client. A failed request throws an Error whose message can be shown to the curator,
// with the HTTP status code in `status` if the server responded.

export const NO_ANSWER_MESSAGE = "The server does not answer. Start it again to go on.";

const token = new URLSearchParams(location.search).get("token");
const defaultHeaders = token ? { Authorization: `Bearer ${token}` } : {};

/** Sends `reviewId` with later requests, so that another review on this port rejects them. */
export function setReviewId(reviewId) {
  defaultHeaders["X-Review"] = reviewId;
}

async function sendRequest(path, options = {}) {
  const response = await fetch(`api/${path}`, { headers: defaultHeaders, ...options }).catch(() => {
    throw new Error(NO_ANSWER_MESSAGE);
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.message ?? response.statusText), { status: response.status });
}

/** `parameters` whose value is null are omitted from the query string. */
export async function getJson(path, parameters = {}) {
  const queryEntries = Object.entries(parameters).filter(([, value]) => value !== null);
  const response = await sendRequest(`${path}?${new URLSearchParams(queryEntries)}`);
  return response.json();
}

export async function postJson(path, body) {
  const headers = { ...defaultHeaders, "Content-Type": "application/json" };
  const response = await sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) });
  return response.json();
}

/** Fetches an export of the preview with `previewKey`. A stale key fails with status 409. */
export async function fetchDownload(kind, previewKey) {
  const query = new URLSearchParams({ what: kind, key: previewKey });
  const response = await sendRequest(`download?${query}`);
  const encodedName = response.headers.get("Content-Disposition").split("UTF-8''")[1];
  return { fileName: decodeURIComponent(encodedName), blob: await response.blob() };
}
