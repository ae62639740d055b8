// Sets a report's location from EXIF, geolocation or a map click, and always displays which source is in use.
const METERS_PER_FOOT = 0.3048;
const section = document.querySelector("#where");
const getElement = (id) => section.querySelector(`#${id}`);
const fields = section?.closest("form").elements;
const showStatus = (text) => (getElement("place-said").textContent = text);
let locationPicker;
let photoPosition; // [latitude, longitude] from the chosen photo's EXIF
let latestRequestId = 0; // identifies stale geolocation results, which are ignored

export const getPositionSource = () => fields.place_source.value;

/** Write a position in degrees to the form, and display it. `source` is "photo", "device", "pin", or "" to clear it. */
export function setPosition(source, latitude, longitude, accuracyMeters) {
  latestRequestId += 1;
  fields.place_source.value = source;
  fields.latitude.value = source ? latitude.toFixed(6) : "";
  fields.longitude.value = source ? longitude.toFixed(6) : "";
  getElement("whereabouts").hidden = Boolean(source);
  getElement("clear-position").hidden = !source || source === "photo";
  getElement("pin-hint").textContent = "";
  const accuracyText = accuracyMeters ? `, ±${formatDistance(accuracyMeters)}` : "";
  showStatus(source ? `${section.dataset[source]} (${latitude.toFixed(4)}, ${longitude.toFixed(4)}${accuracyText})` : "");
  locationPicker?.show?.(source && [latitude, longitude], source === "pin" ? undefined : 17);
  section.dispatchEvent(new Event("change", { bubbles: true }));
}

/** Record the position in a photo's `capture`. That of a new photo replaces a pin or the device's position. */
export function setPhotoPosition({ latitude, longitude }, { isNewPhoto }) {
  photoPosition = latitude === undefined ? undefined : [latitude, longitude];
  if (isNewPhoto && (photoPosition || getPositionSource() === "photo")) resetPosition();
}

/** Revert to the photo's position, or clear the position if the photo has none. */
const resetPosition = () => (photoPosition ? setPosition("photo", ...photoPosition) : setPosition(""));

/** Format `meters` in the user's preferred unit. */
function formatDistance(meters) {
  return section.dataset.feet?.replace("{n}", Math.round(meters / METERS_PER_FOOT)) ?? `${Math.round(meters)} m`;
}

/** Request the device's position and apply it, unless another position is set in the meantime. */
function requestDevicePosition() {
  const requestId = (latestRequestId += 1);
  showStatus(section.dataset.locating);
  navigator.geolocation.getCurrentPosition(
    ({ coords }) => requestId === latestRequestId && setPosition("device", coords.latitude, coords.longitude, coords.accuracy),
    () => requestId === latestRequestId && showStatus(section.dataset.lost),
    { enableHighAccuracy: true, timeout: 20_000, maximumAge: 60_000 },
  );
}

/** Show or hide the location picker, loading it on first use. */
async function toggleMap({ currentTarget: button }) {
  const container = getElement("map");
  try {
    container.hidden = !container.hidden;
    const showZoomHint = () => (getElement("pin-hint").textContent = section.dataset.zoomedIn);
    locationPicker ??= import("../maps/marker-picker.js").then(({ pinMap }) => pinMap(container, (...coordinates) => setPosition("pin", ...coordinates), showZoomHint));
    locationPicker = await locationPicker;
    if (!container.hidden) locationPicker.show(getPositionSource() && [Number(fields.latitude.value), Number(fields.longitude.value)], 17);
  } catch {
    [locationPicker, container.hidden] = [undefined, true];
    showStatus(section.dataset.noMap);
  }
  button.ariaExpanded = !container.hidden;
}

if (section) {
  section.querySelector(".scripted").hidden = false;
  getElement("use-position").addEventListener("click", requestDevicePosition);
  getElement("use-pin").addEventListener("click", toggleMap);
  getElement("clear-position").addEventListener("click", () => {
    resetPosition();
    getElement("use-pin").focus();
  });
}
