// Blind study page: the depth starts at 0, and Save is enabled once a vehicle is selected.
import { createAnnotator } from "./annotator.js";

const section = document.querySelector("#annotator");
const depthStep = section.querySelector("#step-water");
createAnnotator(section, () => {}).start();
new MutationObserver(() => (document.querySelector("#save").disabled = depthStep.hidden)).observe(depthStep, { attributes: true });
