import { answer } from "./answers.js";
import { readCard } from "./card.js";
import { readPicture } from "./resize.js";
import { loadRuntime } from "./runtime.js";

const grey = rgb => Array.from({ length: rgb.length / 3 }, (_, i) =>
  0.299 * rgb[3 * i] + 0.587 * rgb[3 * i + 1] + 0.114 * rgb[3 * i + 2]);

export async function loadClassifier(modelFile) {
  const bytes = new Uint8Array(await modelFile.arrayBuffer());
  const card = readCard(bytes);
  const ort = await loadRuntime();
  const session = await ort.InferenceSession.create(bytes);
  const [declared, , , channels] = session.inputMetadata[0].shape;
  if (channels !== 1 && channels !== 3) throw new Error(`it takes ${channels} channels, which no picture has`);
  const batch = Number.isInteger(declared) && declared > 0 ? declared : 1;

  async function predict(pictureFile, top = 5) {
    const rgb = await readPicture(pictureFile, card.resize);
    const pixels = channels === 3 ? rgb : grey(rgb);
    const values = new Float32Array(batch * pixels.length);
    values.set(pixels);
    const image = new ort.Tensor("float32", values, [batch, ...card.resize.size, channels]);
    const outputs = await session.run({ image }), { data } = outputs[session.outputNames[0]];
    const rows = answer([...data.slice(0, data.length / batch)], card, top);
    return Object.assign(rows, { unknown: outputs.unknown && outputs.unknown.data[0] > 0.5 });
  }

  return { card, predict, release: () => session.release() };
}
