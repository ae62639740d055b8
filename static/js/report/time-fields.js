// Shows the browser's time zone in the time input's label, because the server parses the input in the zone that time-zone.js sends.
import "../time-zone.js";

const zoneLabel = document.querySelector("#zone-name");
if (zoneLabel) zoneLabel.textContent = document.querySelector("#when [name=zone]").value || zoneLabel.textContent;
