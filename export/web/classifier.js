import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";
import { readCard } from "./card.js";
import { readPicture } from "./resize.js";

export async function loadClassifier(modelFile) {
  const bytes = new Uint8Array(await modelFile.arrayBuffer());
  const card = readCard(bytes);
  const session = await ort.InferenceSession.create(bytes);
  const [declared] = session.inputMetadata[0].shape;
  const batch = Number.isInteger(declared) && declared > 0 ? declared : 1;

  async function predict(pictureFile, top = 5) {
    const pixels = await readPicture(pictureFile, card.resize);
    const values = new Float32Array(batch * pixels.length);
    values.set(pixels);
    const image = new ort.Tensor("float32", values, [batch, ...card.resize.size, 3]);
    const { probabilities } = await session.run({ image });
    return card.labels
      .map((label, index) => ({ label, index, probability: probabilities.data[index] }))
      .sort((a, b) => b.probability - a.probability)
      .slice(0, top);
  }

  return { card, predict, release: () => session.release() };
}
