import { frameOf, startCamera, stopCamera } from "./camera.js";
import { loadClassifier } from "./classifier.js";
import { checkKind, dropped, sorted } from "./files.js";
import { download, DownloadError, loadSettings } from "./runtime.js";

const MOST_ROWS = 30; // an embedding has hundreds
const FRAME_MILLISECONDS = 150;
const find = selector => document.querySelector(selector);
const say = text => find("#status").textContent = text;
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));
let classifier, modelName, photos = [], queue = Promise.resolve();

// A session runs one job at a time, so the others wait their turn.
const inTurn = job => queue = queue.then(job).catch(error => complain(error.message, job));

// With `job`, a button offers to repeat it.
function complain(text, job) {
  find("#problem p").textContent = text;
  find("#problem").hidden = !text;
  find("#retry").hidden = !job;
  find("#retry").onclick = () => { complain(""); inTurn(job); };
  if (text) sayModel();
}

function sayModel() {
  if (!classifier) return say(photos.length ? "Now add an .onnx model." : "No model yet.");
  const { labels, resize } = classifier.card;
  say(`${modelName}: ${labels.length || "no"} labels, ${resize.size.join(" × ")} pixels.`);
}

async function start() {
  const { model } = await loadSettings();
  if (!model) return sayModel();
  say("Downloading the model…");
  await accept([new File([await download(model, "The model")], model)]);
}

async function accept(files) {
  const found = sorted(files);
  complain("");
  if (found.photos.length) photos = found.photos;
  const changed = found.model && await open(found.model);
  if (classifier && photos.length && (changed || found.photos.length)) await labelPhotos();
  else sayModel();
}

// The model that works stays until another has opened.
async function open(file) {
  say(`Loading ${file.name}…`);
  try {
    checkKind(file);
    const opened = await loadClassifier(file);
    await classifier?.release();
    [classifier, modelName] = [opened, file.name];
    find("#camera").disabled = false;
    return true;
  } catch (error) {
    if (error instanceof DownloadError) throw error;
    complain(`Cannot open ${file.name}: ${error.message ?? error}.`);
  }
}

async function labelPhotos() {
  for (const image of document.querySelectorAll("#results img")) URL.revokeObjectURL(image.src);
  find("#results").replaceChildren();
  Object.assign(find("progress"), { max: photos.length, value: 0, hidden: false });
  say(`Labelling ${photos.length} ${photos.length === 1 ? "file" : "files"}…`);
  for (const photo of photos) {
    await pause(0); // which lets the page draw
    find("#results").append(await describe(photo));
    find("progress").value++;
  }
  find("progress").hidden = true;
  const failed = document.querySelectorAll("#results .error").length;
  say(`Done: ${photos.length - failed} labelled by ${modelName}${failed ? `, and ${failed} could not be read` : ""}.`);
}

async function describe(photo) {
  const result = find("#result").content.cloneNode(true);
  result.querySelector("h2").textContent = photo.name;
  try {
    show(await classifier.predict(photo), result);
    result.querySelector("img").src = URL.createObjectURL(photo);
  } catch (error) {
    const textContent = `Cannot label this file: ${error.message ?? error}.`;
    result.querySelector("ol").replaceWith(Object.assign(document.createElement("p"), { className: "error", textContent }));
  }
  return result;
}

function show(rows, place) {
  place.querySelector(".unknown").hidden = !rows.unknown;
  place.querySelector("ol").replaceChildren(...rows.slice(0, MOST_ROWS).map(({ label, probability, present, value, margin }) => {
    const row = find("#prediction").content.cloneNode(true), isNumber = value !== undefined;
    row.querySelector(".label").textContent = label;
    row.querySelector(".label").classList.toggle("present", present === true);
    Object.assign(row.querySelector("meter"), { value: probability ?? 0, ariaHidden: true });
    row.querySelector("meter").style.visibility = isNumber ? "hidden" : "";
    row.querySelector(".percent").textContent = isNumber
      ? `${+value.toPrecision(5)}${margin === undefined ? "" : ` ± ${+margin.toPrecision(2)}`}`
      : `${(100 * probability).toFixed(1)}%`;
    return row;
  }));
}

async function toggleCamera() {
  const video = find("video"), button = find("#camera");
  button.disabled = true;
  try {
    if (video.srcObject) stopCamera(video);
    else await startCamera(video);
    complain("");
  } catch (error) {
    stopCamera(video);
    complain(`Cannot use the camera: ${error.message}.`);
  }
  const stream = video.srcObject;
  Object.assign(button, { disabled: false, textContent: stream ? "Stop the camera" : "Use the camera" });
  find("#live").hidden = !stream;
  while (stream && video.srcObject === stream) {
    await inTurn(async () => video.videoWidth && show(await classifier.predict(frameOf(video)), find("#live")));
    await pause(FRAME_MILLISECONDS);
  }
}

for (const input of document.querySelectorAll("input")) {
  input.addEventListener("change", () => {
    const files = [...input.files];
    inTurn(() => accept(files));
    input.value = ""; // or choosing a file again after a new export would do nothing
  });
}
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  event.preventDefault();
  const files = dropped(event.dataTransfer);
  inTurn(async () => accept(await files));
});
find("#camera").addEventListener("click", toggleCamera);
inTurn(start);
