// The labels and resize rule in an ONNX file. onnxruntime-web does not expose a model's metadata.

const FORMAT_VERSION = 2;
const METADATA_PROPS = 14, KEY = 1, VALUE = 2; // field numbers in onnx.proto

export function readCard(bytes) {
  for (const [number, entry] of fields(bytes)) {
    if (number !== METADATA_PROPS) continue;
    const text = new Map([...fields(entry)].map(([part, value]) => [part, new TextDecoder().decode(value)]));
    if (text.get(KEY) !== "keras_resnet") continue;
    const card = JSON.parse(text.get(VALUE));
    if (card.format_version > FORMAT_VERSION) throw new Error("it is newer than this page; update the page");
    return card;
  }
  throw new Error("it has no labels or resize rule; use an .onnx file from keras-resnet export");
}

// Yields [number, bytes] for each string or message in a protobuf message, and passes over integers.
function* fields(bytes) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let weight = 1; ; weight *= 128) {
      const byte = bytes[at++];
      value += (byte & 127) * weight;
      if (!(byte & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const tag = varint(), size = varint(), wireType = tag % 8;
    if (wireType === 0) continue;
    if (wireType !== 2 || !(at + size <= bytes.length)) {
      throw new Error("it is cut short or is not an ONNX file; copy or export it again");
    }
    yield [Math.floor(tag / 8), bytes.subarray(at, at += size)];
  }
}
