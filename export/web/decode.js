// A picture file as upright, opaque RGBA pixels. A browser leaves some of that to us.

const FAINTEST = 224; // a shape that is nowhere darker than this is lost on white
const SEARCHED_BYTES = 2 ** 17; // at each end of a file
// For each EXIF orientation, where the x and y axes go.
const TURNS = { 2: [-1, 0, 0, 1], 3: [-1, 0, 0, -1], 4: [1, 0, 0, -1], 5: [0, 1, 1, 0], 6: [0, 1, -1, 0], 7: [0, -1, -1, 0], 8: [0, -1, 1, 0] };

// `file` may also be a frame, as ImageData.
export async function decode(file, { levels, decoding = 1 }) {
  if (file instanceof ImageData) return file;
  const bytes = new Uint8Array(await file.arrayBuffer());
  const ends = latin1(bytes.subarray(0, SEARCHED_BYTES)) + latin1(bytes.subarray(-SEARCHED_BYTES));
  const deep = decoding > 1 && ends.startsWith("\x89PNG") && ends.startsWith("\x10\0", 24);
  const bitmap = await createImageBitmap(deep ? await deepGrey(bytes, levels) : file, { colorSpaceConversion: "none" })
    .catch(() => { throw new Error(whyUnreadable(ends)); });
  const turn = TURNS[unheededOrientation(ends, deep)] ?? [1, 0, 0, 1];
  const pixels = drawn(bitmap, turn, "white");
  const blank = decoding > 1 && pixels.data.every(value => value >= FAINTEST);
  if (!blank || drawn(bitmap, turn, "transparent").data.every((value, i) => i % 4 < 3 || !value)) return pixels;
  return drawn(bitmap, turn, "black");
}

function whyUnreadable(start) {
  if (!start) return "it is empty";
  if (/^.{4}ftyp(hei|hev|mif1|msf1)/s.test(start)) return "it is a HEIC photo, which this browser cannot read; save it as JPEG";
  if (/^(II\*\0|MM\0\*)/.test(start)) return "it is a TIFF picture, which this browser cannot read; save it as PNG";
  const isPicture = /^(\xff\xd8|\x89PNG|GIF8|BM.{4}\0{4}|RIFF.{4}WEBP|.{4}ftypavi)/s.test(start);
  return isPicture ? "the picture is damaged, cut short or too large; copy it again" : "it is not a picture";
}

const latin1 = bytes => Array.from(bytes, byte => String.fromCharCode(byte)).join("");

// Browsers follow EXIF, though not in WebP, and none follows XMP.
function unheededOrientation(ends, deep) {
  const exif = ends.match(/\x01\x12\0\x03\0\0\0\x01\0([\x01-\x08])|\x12\x01\x03\0\x01\0\0\0([\x01-\x08])/);
  if (exif) return deep || ends.startsWith("WEBP", 8) ? (exif[1] ?? exif[2]).charCodeAt(0) : 1;
  return ends.match(/tiff:Orientation(?:="|>)(\d)/)?.[1];
}

function drawn(bitmap, [a, b, c, d], background) {
  const [width, height] = a ? [bitmap.width, bitmap.height] : [bitmap.height, bitmap.width];
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  pen.fillStyle = background;
  pen.fillRect(0, 0, width, height);
  pen.setTransform(a, b, c, d, a + c < 0 ? width : 0, b + d < 0 ? height : 0);
  pen.drawImage(bitmap, 0, 0);
  return pen.getImageData(0, 0, width, height);
}

// A browser keeps only the high byte of a 16-bit grey PNG, which leaves an X-ray black.
async function deepGrey(bytes, levels) {
  const view = new DataView(bytes.buffer), width = view.getUint32(16), height = view.getUint32(20), parts = [];
  if (bytes[28]) throw new Error("it is an interlaced 16-bit PNG; save it without interlacing");
  for (let at = 8; at < bytes.length - 8; at += 12 + view.getUint32(at)) {
    if (latin1(bytes.subarray(at + 4, at + 8)) === "IDAT") parts.push(bytes.subarray(at + 8, at + 8 + view.getUint32(at)));
  }
  const inflated = new Response(new Blob(parts).stream().pipeThrough(new DecompressionStream("deflate")));
  const values = unfiltered(new Uint8Array(await inflated.arrayBuffer()), width, height);
  const [black, white] = levels ?? ownLevels(values), image = new ImageData(width, height);
  values.forEach((value, i) => image.data.fill(Math.floor((value - black) * 256 / (white - black)), 4 * i, 4 * i + 3)[4 * i + 3] = 255);
  return image;
}

function unfiltered(rows, width, height) {
  const stride = 2 * width + 1, values = new Uint16Array(width * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0, at = y * stride + 1; x < 2 * width; x++, at++) {
      const left = x > 1 ? rows[at - 2] : 0, up = y ? rows[at - stride] : 0, corner = x > 1 && y ? rows[at - stride - 2] : 0;
      const guess = left + up - corner, nearer = (a, b) => Math.abs(guess - b) < Math.abs(guess - a) ? b : a;
      rows[at] += [0, left, up, (left + up) >> 1, nearer(nearer(left, up), corner)][rows[y * stride]];
      values[y * width + (x >> 1)] |= rows[at] << (x % 2 ? 0 : 8);
    }
  }
  return values;
}

function ownLevels(values) {
  const ordered = values.toSorted(), strays = Math.round(1e-4 * (ordered.length - 1));
  const stray = ordered[strays] < ordered.at(-1 - strays) ? strays : 0;
  const low = ordered[stray], high = ordered.at(-1 - stray), white = [0, 8, 10, 12, 14, 16].map(bits => 2 ** bits).find(usual => high <= usual);
  return high - low >= white / 2 || high === low ? [0, white] : [low, high];
}
