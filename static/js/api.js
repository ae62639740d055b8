// API client that uses the session cookie and retries while the network or the server is unavailable.
const RETRY_DELAY_MS = 3000;

/** An error response from the API. `status` is the HTTP status code. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Return `{ sendRequest, postJson, showError }` for `form`, which has the API base URL, the CSRF token and an alert element. */
export function createApiClient(form) {
  const showError = (text) => (form.querySelector("[role=alert]").textContent = text);

  /**
   * Send a request and resolve to its JSON payload. Retry indefinitely after a network error, 502, 503 or 504.
   * Throw ApiError for any other error, except a 409 without `detail`, whose payload has the current upload offset.
   */
  async function sendRequest(method, path, body, headers = {}) {
    headers["X-CSRFToken"] = form.elements.csrfmiddlewaretoken.value;
    for (let isRetry = false; ; isRetry = true) {
      const response = await fetch(form.dataset.api + path, { method, body, headers }).catch(() => null);
      if (response && ![502, 503, 504].includes(response.status)) {
        const payload = await response.json().catch(() => ({}));
        if (isRetry) showError("");
        if (response.ok || (response.status === 409 && !payload.detail)) return payload;
        const signedOutMessage = [401, 403].includes(response.status) && "You are signed out. Reload, and choose the same files to go on.";
        throw new ApiError(signedOutMessage || payload.detail || `The server did not take it (error ${response.status}).`, response.status);
      }
      showError("The connection is lost. Trying again…");
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }

  const postJson = (path, payload = {}) => sendRequest("POST", path, JSON.stringify(payload), { "Content-Type": "application/json" });
  return { sendRequest, postJson, showError };
}
