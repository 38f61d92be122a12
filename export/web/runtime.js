// onnxruntime-web, from where settings.json says, and only as it was pinned. A failed attempt can be repeated.

export class DownloadError extends Error {}

export async function download(path, what, options) {
  try {
    const response = await fetch(new URL(path, import.meta.url), options);
    if (response.ok) return await response.blob();
  } catch { /* a browser gives no cause that a visitor could use */ }
  throw new DownloadError(`${what} could not be downloaded. Check the connection, and that the whole folder was copied.`);
}

export const loadSettings = async () => JSON.parse(await (await download("settings.json", "The page's settings")).text());

let loaded;

export async function loadRuntime() {
  if (loaded) return loaded;
  const { runtime, integrity } = await loadSettings();
  const [script, wasm] = await Promise.all(Object.entries(integrity).map(([name, hash]) =>
    download(runtime + name, "The program that runs the model", { integrity: hash })));
  const ort = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
  Object.assign(ort.env.wasm, { wasmBinary: await wasm.arrayBuffer(), numThreads: 1 });
  return loaded = ort;
}
