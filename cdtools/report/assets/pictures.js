
// The overview and the close-ups. Each JPEG is decoded only when it is first seen.

const KEPT_IMAGES = 800;
const MOST_CLOSE_UPS = 300;

const jpegs = byId("jpegs").textContent.split("\n");
const images = new Map();
const closeUps = data.closeUps
  .map((cells, index) => ({ cells, jpeg: data.planes.length + index, bounds: boundsOfCells(...cells) }))
  .sort((a, b) => b.cells[2] - a.cells[2]); // large ones are coarser, so they lie underneath

const firstPlane = (...names) => names.find((name) => data.planes.includes(name));
const differencePlane = firstPlane("rise", "contrast");
const dates = (...layers) =>
  ["before", "after"].map((date) => firstPlane(...layers.map((layer) => `${date}_${layer}`)));
const views = new Map(
  [
    firstPlane("before_image", "after_image") && ["Photos", dates("image", "dsm")],
    dates("dsm").every(Boolean) && ["Heights", dates("dsm")],
  ].filter(Boolean),
);

function imageOf(jpeg) {
  const image = images.get(jpeg) ?? element("img", { src: `data:image/jpeg;base64,${jpegs[jpeg]}` });
  image.ready ??= new Promise((resolve) => (image.onload = image.onerror = resolve));
  images.delete(jpeg);
  images.set(jpeg, image);
  if (images.size > KEPT_IMAGES) images.delete(images.keys().next().value);
  return image;
}

// Draws what is decoded. If anything was not, returns a promise of it.
function drawPlane(context, camera, plane) {
  if (!plane) return null;
  const layer = data.planes.indexOf(plane);
  const seen = camera.bounds;
  const blurred = data.overviewStep * cellM * camera.scale * devicePixelRatio > 1.2;
  const near = blurred ? closeUps.filter((closeUp) => meet(closeUp.bounds, seen)) : [];
  const waiting = [];
  const decoded = (jpeg) => {
    const image = imageOf(jpeg);
    if (!image.complete) waiting.push(image.ready);
    return image.complete && image.naturalWidth ? image : null;
  };
  context.save();
  context.transform(...cellsToMetres);
  context.beginPath();
  context.rect(0, 0, ...data.size);
  context.clip();
  const whole = decoded(layer);
  if (whole) context.drawImage(whole, 0, 0, whole.width * data.overviewStep, whole.height * data.overviewStep);
  for (const closeUp of near.length <= MOST_CLOSE_UPS ? near : []) {
    const image = decoded(closeUp.jpeg);
    if (!image) continue;
    // The outermost rows are left out, since smoothing would mix them with the next plane's.
    const [col, row, across, down] = closeUp.cells;
    const [height, step] = [image.height / data.planes.length, across / image.width];
    context.drawImage(image, 0, layer * height + 1, image.width, height - 2, col, row + step, across, down - 2 * step);
  }
  context.restore();
  return waiting.length ? Promise.all(waiting) : null;
}

async function drawThumbnail(canvas, change, plane, side) {
  const camera = new Camera(side, side).frame(change.bounds, data.contextM - cellM);
  await drawPlane(camera.begin(canvas), camera, plane);
  const context = camera.begin(canvas);
  drawPlane(context, camera, plane);
  context.lineWidth = 1.6 / camera.scale;
  context.strokeStyle = plane && plane === differencePlane ? "#1b2026" : `rgb(${change.colour})`;
  context.stroke(change.path);
}
