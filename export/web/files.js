// What was dropped on the page, sorted into a model and photos.

const OTHER_MODELS = /\.(tflite|keras|pb|h5)$/i;
// What else lies in the folder of an export or a run.
const BY_PRODUCTS = /^(\..*|labels\.txt|(report|run|split|settings|keras_resnet)\.json|(history|classes)\.csv|variables\..*|.*\.(html|m?js|wasm))$/i;

export function sorted(files) {
  const models = files.filter(({ name }) => /\.onnx$/i.test(name));
  const unusable = files.filter(({ name }) => OTHER_MODELS.test(name));
  return {
    model: models.toSorted((a, b) => a.size - b.size)[0] ?? unusable[0],
    photos: files.filter(file => !models.includes(file) && !unusable.includes(file) && !BY_PRODUCTS.test(file.name)),
  };
}

export function checkKind({ name }) {
  if (OTHER_MODELS.test(name)) throw new Error("this page runs only ONNX files; export the model with --platform web");
}

// The entries must be taken during the event, and can be read later.
export function dropped({ items }) {
  const entries = [...items].filter(item => item.kind === "file").map(item => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? inside(entry) : item.getAsFile();
  });
  return Promise.all(entries).then(files => files.flat());
}

async function inside(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader(), files = [];
  for (let part; (part = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    for (const child of part) files.push(...await inside(child));
  }
  return files;
}
