// The package's resize rule. A canvas can scale too, but each browser filters in its own way.

import { decode } from "./decode.js";

const FILTERS = {
  bilinear: { reach: 1, weight: x => Math.max(0, 1 - x) },
  bicubic: {
    reach: 2,
    weight: x => x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0,
  },
};

// A picture file as a model takes it: height × width × RGB, 0-255.
export async function readPicture(file, rule) {
  return resize(await decode(file, rule), rule).filter((_, i) => i % 4 < 3);
}

// Scales RGBA pixels to cover `size / crop` and cuts out the central `size`.
function resize({ data, width, height }, { size: [rows, columns], crop, interpolation, stretch }) {
  const coverWidth = Math.floor(columns / crop), coverHeight = Math.floor(rows / crop);
  const [scaledWidth, scaledHeight] = stretch ? [coverWidth, coverHeight] : width * coverHeight <= height * coverWidth
    ? [coverWidth, Math.floor(coverWidth * height / width)]
    : [Math.floor(coverHeight * width / height), coverHeight];
  const filter = FILTERS[interpolation];
  const turned = resampleAndTranspose(data, width, scaledWidth, columns, filter);
  return resampleAndTranspose(turned, height, scaledHeight, rows, filter);
}

// Scales each line from `length` to `scaled` pixels and keeps the central `kept`. Lines become columns.
function resampleAndTranspose(pixels, length, scaled, kept, filter) {
  const lines = pixels.length / 4 / length, result = new Uint8ClampedArray(kept * lines * 4);
  const step = length / scaled, blur = Math.max(step, 1); // widening the filter is what antialiases
  const half = (scaled - kept) / 2, offset = Math.floor(half) + (half % 2 === 1.5); // halves round to even
  for (let i = 0; i < kept; i++) {
    const centre = (offset + i + 0.5) * step;
    const first = Math.max(Math.round(centre - filter.reach * blur), 0);
    const end = Math.min(Math.round(centre + filter.reach * blur), length);
    const weights = Array.from({ length: end - first }, (_, k) =>
      filter.weight(Math.abs(first + k + 0.5 - centre) / blur));
    const total = weights.reduce((a, b) => a + b);
    for (let line = 0; line < lines; line++) {
      for (let channel = 0; channel < 3; channel++) {
        const start = (line * length + first) * 4 + channel;
        let sum = 0;
        for (let k = 0; k < weights.length; k++) sum += weights[k] * pixels[start + k * 4];
        result[(i * lines + line) * 4 + channel] = Math.round(sum / total);
      }
    }
  }
  return result;
}
