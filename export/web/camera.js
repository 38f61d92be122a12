// The camera's picture in a <video>, and its frames as pixels.

const REASONS = {
  NotAllowedError: "this page may not use it; allow it in the browser's settings",
  NotFoundError: "this device has none",
  NotReadableError: "another program is using it",
};

export async function startCamera(video) {
  if (!navigator.mediaDevices) throw new Error("browsers offer it only to pages on HTTPS or on this machine");
  video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } })
    .catch(error => { throw new Error(REASONS[error.name] ?? error.message); });
  await video.play();
}

export function stopCamera(video) {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
}

export function frameOf(video) {
  const { videoWidth: width, videoHeight: height } = video;
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  pen.drawImage(video, 0, 0);
  return pen.getImageData(0, 0, width, height);
}
