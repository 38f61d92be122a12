import { loadClassifier } from "./classifier.js";

const MOST_ROWS = 30; // an embedding has hundreds
const find = selector => document.querySelector(selector);
let classifier, photos = [], queue = Promise.resolve();

// A session runs one job at a time, so files that arrive meanwhile wait their turn.
function accept(fileList) {
  const files = [...fileList];
  queue = queue.then(() => handle(files));
}

async function handle(files) {
  const isModel = file => /\.(onnx|tflite|keras|pb)$/i.test(file.name);
  const model = files.findLast(isModel), pictures = files.filter(file => !isModel(file));
  if (pictures.length) photos = pictures;
  for (const image of document.querySelectorAll("#results img")) URL.revokeObjectURL(image.src);
  find("#results").replaceChildren();
  if (model) await open(model);
  if (classifier) for (const photo of photos) find("#results").append(await describe(photo));
  else if (!model) find("#status").textContent = "Now add an .onnx model.";
}

async function open(file) {
  find("#status").textContent = `Loading ${file.name}…`;
  await classifier?.release();
  classifier = undefined;
  try {
    classifier = await loadClassifier(file);
    const { labels, resize } = classifier.card;
    find("#status").textContent = `${file.name}: ${labels.length || "no"} labels, ${resize.size.join(" × ")} pixels.`;
  } catch (error) {
    find("#status").textContent = `Cannot open ${file.name}: ${error.message ?? error}`;
  }
}

async function describe(photo) {
  const result = find("#result").content.cloneNode(true);
  result.querySelector("h2").textContent = photo.name;
  try {
    for (const { label, probability, present, value } of (await classifier.predict(photo)).slice(0, MOST_ROWS)) {
      const row = find("#prediction").content.cloneNode(true);
      row.querySelector(".label").textContent = label;
      row.querySelector(".label").classList.toggle("present", present === true);
      row.querySelector("meter").value = probability ?? 0;
      row.querySelector("meter").style.visibility = value === undefined ? "" : "hidden";
      row.querySelector(".percent").textContent = value === undefined ? `${(100 * probability).toFixed(1)}%` : +value.toPrecision(5);
      result.querySelector("ol").append(row);
    }
    result.querySelector("img").src = URL.createObjectURL(photo);
  } catch (error) {
    result.querySelector(".error").textContent = `Cannot label this file: ${error.message ?? error}`;
  }
  return result;
}

for (const input of document.querySelectorAll("input")) {
  input.addEventListener("change", () => {
    accept(input.files);
    input.value = ""; // or choosing a file again after a new export would do nothing
  });
}
addEventListener("dragover", event => event.preventDefault());
addEventListener("drop", event => {
  event.preventDefault();
  accept(event.dataTransfer.files);
});
find("#status").textContent = "No model yet.";
