// Sets a photo's location from a map click or geolocation. The map loads on demand, because tile requests reveal the location.
import { pinMap } from "./maps/marker-picker.js";

const panel = document.querySelector("#time-and-place");
const { latitude, longitude, from_device: fromDeviceField } = panel.querySelector("form").elements;
let pinMapPromise;

/** Move the marker to the coordinates in the form, or remove it if they are blank. If `zoom` is truthy, center the map on it. */
async function showPin(zoom) {
  (await pinMapPromise).show(latitude.value !== "" && longitude.value !== "" && [latitude.valueAsNumber, longitude.valueAsNumber], zoom);
}

/** Write the coordinates, in degrees, to the form and move the marker. */
function setCoordinates(lat, lng, isFromDevice) {
  latitude.value = lat.toFixed(6);
  longitude.value = lng.toFixed(6);
  fromDeviceField.value = isFromDevice;
  showPin(isFromDevice && 17);
}

/** Create the map the first time that the panel is open. */
function initializeMap() {
  if (pinMapPromise || !panel.open) return;
  pinMapPromise = pinMap(document.querySelector("#map"), (lat, lng) => setCoordinates(lat, lng, false));
  showPin(16);
}

panel.addEventListener("toggle", initializeMap);
if (location.hash === "#time-and-place") panel.open = true;
initializeMap();
for (const field of [latitude, longitude]) {
  field.addEventListener("change", () => {
    fromDeviceField.value = false;
    showPin(16);
  });
}
document.querySelector("#use-position").addEventListener("click", () => {
  const errorElement = document.querySelector("#position-error");
  errorElement.textContent = "";
  navigator.geolocation.getCurrentPosition(
    ({ coords }) => setCoordinates(coords.latitude, coords.longitude, true),
    () => (errorElement.textContent = "The device did not give its position. Click the map instead."),
    { enableHighAccuracy: true, timeout: 15000 },
  );
});
