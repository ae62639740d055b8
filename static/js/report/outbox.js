// IndexedDB queue of unsent reports and the links of uploaded ones. Both the page and the service worker load it.
// A report's token is an idempotency key: the server stores the report once, however often it is sent.
// A record has `photo` while it is unsent, then `link` or `error`. One with `isDiscarded` awaits deletion on the server.
self.outbox = (() => {
  const RETRY_DELAY_MS = 15_000;
  const OPEN_TIMEOUT_MS = 10_000; // Safari's open request can stay pending forever
  const REQUEST_TIMEOUT_MS = 30_000;
  const MIN_UPLOAD_BYTES_PER_MS = 3;
  const pendingWrites = new Map(); // writes that IndexedDB has not accepted, by token; null is a deletion
  const uploadControllers = new Map();
  let cachedRecords = new Map(); // the last successful read, with the writes since
  let hasReadFailed = false;

  /** Resolve to a new IndexedDB connection, or reject after OPEN_TIMEOUT_MS. */
  function openDatabase() {
    return new Promise((resolve, reject) => {
      const request = indexedDB.open("waterline", 1);
      request.onupgradeneeded = () => request.result.createObjectStore("reports", { keyPath: "token" });
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
      setTimeout(reject, OPEN_TIMEOUT_MS, new Error(`IndexedDB did not open within ${OPEN_TIMEOUT_MS} ms`));
    });
  }

  /**
   * Run `action(store)` in a transaction, and resolve to the result of the request that it returns.
   * Safari closes a background tab's connection, so each transaction opens its own.
   */
  async function runTransaction(action) {
    const database = await openDatabase();
    try {
      const transaction = database.transaction("reports", "readwrite");
      const request = action(transaction.objectStore("reports"));
      return await new Promise((resolve, reject) => {
        transaction.oncomplete = () => resolve(request.result);
        transaction.onabort = () => reject(transaction.error);
      });
    } finally {
      database.close();
    }
  }

  const runTransactionWithRetry = (action) => runTransaction(action).catch(() => runTransaction(action));

  /** Store `record` under `token`, or delete it if `record` is null. Resolve to whether the write was persisted. */
  async function writeRecord(token, record) {
    pendingWrites.set(token, record);
    try {
      await runTransactionWithRetry((store) => (record ? store.put(record) : store.delete(token)));
    } catch {
      return false;
    }
    cachedRecords.set(token, record);
    if (pendingWrites.get(token) === record) pendingWrites.delete(token);
    return true;
  }

  const putRecord = (report) => writeRecord(report.token, report);
  const deleteRecord = (token) => writeRecord(token, null);

  /** Replace the unsent record with `record`'s token, unless this or another tab has discarded it meanwhile. */
  async function replaceUnsent(record) {
    const { token } = record;
    const replaceInStore = (store) => {
      const request = store.get(token);
      request.onsuccess = () => request.result?.photo && store.put(record);
      return request;
    };
    const previous = pendingWrites.has(token) ? undefined : await runTransactionWithRetry(replaceInStore).catch(() => undefined);
    if (previous?.photo) cachedRecords.set(token, record);
    else if (!previous && (await getAllRecords()).some((current) => current.token === token && current.photo)) await putRecord(record);
  }

  /** Resolve to all records, newest first. If IndexedDB fails, use the cached records. */
  async function getAllRecords() {
    const storedRecords = await runTransactionWithRetry((store) => store.getAll()).catch(() => null);
    hasReadFailed = !storedRecords;
    if (storedRecords) cachedRecords = new Map(storedRecords.map((record) => [record.token, record]));
    return [...new Map([...cachedRecords, ...pendingWrites]).values()].filter(Boolean).sort((a, b) => b.madeAt - a.madeAt);
  }

  /** Upload `report` and record the outcome. Resolve to the retry delay in ms, or 0 if no retry is needed. */
  async function uploadReport(report) {
    const { token, madeAt, url, fields, photo, tooLarge } = report;
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...fields, token, discard_key: token })) body.set(name, value);
    body.set("photo", new Blob([photo.bytes]), photo.name);
    const controller = new AbortController();
    uploadControllers.set(token, controller);
    const timer = setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS + photo.bytes.byteLength / MIN_UPLOAD_BYTES_PER_MS);
    const response = await fetch(url, { method: "POST", body, headers: { Accept: "application/json" }, signal: controller.signal }).catch(() => null);
    const payload = await response?.json().catch(() => null);
    clearTimeout(timer);
    uploadControllers.delete(token);
    if (response?.status === 410) return deleteRecord(token).then(() => 0); // the report was discarded
    // Any other response, such as a captive portal's page or a proxy's error, leaves the report unsent.
    const link = response?.status === 201 ? payload?.link : undefined;
    const error = { 413: tooLarge, 422: payload?.error }[response?.status];
    if (link || error) {
      await replaceUnsent({ token, madeAt, link, error });
      return 0;
    }
    const isRateLimited = response?.status === 429;
    const delayMs = (isRateLimited && 1000 * Number(response.headers.get("Retry-After"))) || RETRY_DELAY_MS;
    const delayReason = isRateLimited ? "rateLimited" : response?.status >= 500 ? "serverUnavailable" : undefined;
    if (delayReason !== report.delayReason || isRateLimited) await replaceUnsent({ ...report, delayReason, retryAt: Date.now() + delayMs });
    return delayMs;
  }

  /** Ask the server to delete or reject the upload with `token`. Resolve to the retry delay in ms, or 0 on success. */
  async function sendDiscard({ token, url }) {
    const request = { method: "POST", body: new URLSearchParams({ discard_key: token }), signal: AbortSignal.timeout?.(REQUEST_TIMEOUT_MS) };
    const response = await fetch(new URL("discard/", url), request).catch(() => null);
    if (response?.status !== 204) return RETRY_DELAY_MS;
    await deleteRecord(token);
    return 0;
  }

  /** Replace a report with a tombstone and abort its upload. The upload may have completed, so also notify the server. */
  async function discardReport({ token, madeAt, url }) {
    const tombstone = { token, madeAt, url, isDiscarded: true };
    const writePromise = putRecord(tombstone);
    uploadControllers.get(token)?.abort();
    await writePromise;
    await sendDiscard(tombstone); // outside flush(), whose lock the service worker's upload may hold
  }

  /** Retry pending writes, then send each pending record once, oldest first. Resolve to the shortest retry delay in ms, or 0. */
  async function sendPendingRecords() {
    for (const token of [...pendingWrites.keys()]) if (pendingWrites.has(token)) await writeRecord(token, pendingWrites.get(token));
    const attemptedTokens = new Set();
    const findNextRecord = async () => (await getAllRecords()).findLast(({ token, photo, isDiscarded }) => (photo || isDiscarded) && !attemptedTokens.has(token));
    const delaysMs = [];
    for (let report; (report = await findNextRecord()); attemptedTokens.add(report.token)) {
      delaysMs.push(await (report.isDiscarded ? sendDiscard : uploadReport)(report).catch(() => RETRY_DELAY_MS));
    }
    if (hasReadFailed || pendingWrites.size) delaysMs.push(RETRY_DELAY_MS); // an unreadable outbox is not an empty one
    return delaysMs.some(Boolean) ? Math.min(...delaysMs.filter(Boolean)) : 0;
  }

  let lastFlush = Promise.resolve();
  /** Run sendPendingRecords, serialized across calls, tabs and the service worker. Installed service workers call this by name. */
  const flush = () => (lastFlush = lastFlush.then(() => navigator.locks?.request("outbox", sendPendingRecords).catch(sendPendingRecords) ?? sendPendingRecords()));

  return { put: putRecord, all: getAllRecords, forget: deleteRecord, discard: discardReport, flush, isStored: (token) => !pendingWrites.has(token) };
})();
