// Stores the unsent form in sessionStorage, so that it survives a change of language or units, Back and a reload.
const FIELDS_KEY = "report-draft-fields";
const PHOTO_KEY = "report-draft-photo";

/** Store `value` as JSON, or remove `key` if `value` is undefined. The form works if storage is full or disabled. */
function writeItem(key, value) {
  try {
    sessionStorage.removeItem(key);
    if (value !== undefined) sessionStorage.setItem(key, JSON.stringify(value));
  } catch (error) {
    console.warn(`Could not store ${key}`, error);
  }
}

export const saveDraftFields = (fields) => writeItem(FIELDS_KEY, fields);

/** Store `photo` (`{ name, capture, bytes }`) as base64, or remove the stored one if `photo` is falsy. */
export async function saveDraftPhoto(photo) {
  writeItem(PHOTO_KEY, undefined);
  if (!photo) return;
  const reader = new FileReader();
  await new Promise((onloadend) => Object.assign(reader, { onloadend }).readAsDataURL(new Blob([photo.bytes])));
  writeItem(PHOTO_KEY, { name: photo.name, capture: photo.capture, base64: reader.result.split(",")[1] ?? "" });
}

export function clearDraft() {
  for (const key of [FIELDS_KEY, PHOTO_KEY]) writeItem(key, undefined);
}

/** Return `{ fields, photo }`, without whichever is not stored. */
export function loadDraft() {
  try {
    const [fields, photo] = [FIELDS_KEY, PHOTO_KEY].map((key) => JSON.parse(sessionStorage.getItem(key)));
    const bytes = photo && Uint8Array.from(atob(photo.base64), (character) => character.charCodeAt(0)).buffer;
    return { fields, photo: photo && { name: photo.name, capture: photo.capture, bytes } };
  } catch {
    return {};
  }
}
