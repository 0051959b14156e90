
// The map: two pictures with a swipe between them, and the changes on top.

const DOT_PIXELS = 4;
const REACH_PIXELS = 10;
const MOST_PIXELS_A_CELL = 40;

class SwipeMap {
  #root = byId("map");
  #camera = new Camera(1, 1).frame(sceneBounds);
  #framed = [sceneBounds]; // kept in view through a change of size, until the reader moves the map
  #pointers = new Map();
  #travelled = 0;
  #due = false;
  #state = { planes: [], changes: [], chosen: null };

  constructor(onPick) {
    const root = this.#root;
    const resized = () => {
      Object.assign(this.#camera, { width: root.clientWidth, height: root.clientHeight });
      if (this.#framed) this.#camera.frame(...this.#framed);
      this.#redraw();
    };
    new ResizeObserver(resized).observe(root);
    root.onpointerdown = (event) => {
      root.setPointerCapture(event.pointerId);
      this.#travelled = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, this.#place(event));
    };
    root.onpointermove = (event) => this.#pointers.has(event.pointerId) && this.#drag(event);
    root.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    root.onpointerup = (event) => {
      if (this.#pointers.delete(event.pointerId) && this.#travelled < 5) onPick(this.#changeAt(this.#place(event)));
    };
    root.onwheel = (event) => {
      event.preventDefault();
      this.#zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.#place(event));
    };
    root.onkeydown = (event) => {
      const move = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
      if (event.ctrlKey || event.metaKey || !(move || factor)) return;
      event.preventDefault();
      move ? this.#pan(...move) : this.#zoom(factor);
    };
    byId("zoom-in").onclick = () => this.#zoom(2);
    byId("zoom-out").onclick = () => this.#zoom(0.5);
    byId("zoom-all").onclick = () => this.frame(sceneBounds);
    byId("outlines").onchange = () => this.#redraw();
    this.#listenToSwipe(byId("swipe"));
  }

  show(state) {
    Object.assign(this.#state, state);
    const [left, right] = this.#state.planes;
    for (const id of ["swipe", "before-label", "after-label"]) byId(id).hidden = left === right;
    this.#redraw();
  }

  frame(bounds, marginM = 0) {
    this.#framed = [bounds, marginM];
    this.#camera.frame(bounds, marginM);
    this.#redraw();
  }

  #listenToSwipe(handle) {
    const moveTo = (share) => {
      const percent = Math.min(Math.max(100 * share, 0), 100);
      this.#root.style.setProperty("--swipe", `${percent}%`);
      handle.setAttribute("aria-valuenow", percent.toFixed(0));
    };
    handle.onpointerdown = (event) => {
      event.stopPropagation();
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => {
      if (handle.hasPointerCapture(event.pointerId)) moveTo(this.#place(event)[0] / this.#camera.width);
    };
    handle.onkeydown = (event) => {
      const step = { ArrowLeft: -5, ArrowRight: 5, Home: -100, End: 100 }[event.key];
      if (!step) return;
      event.preventDefault();
      event.stopPropagation();
      moveTo((Number(handle.getAttribute("aria-valuenow")) + step) / 100);
    };
    moveTo(0.5);
  }

  #place(event) {
    const box = this.#root.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  // With a second finger down, the map stretches about that one.
  #drag(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), this.#place(event)];
    const pivot = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.#pointers.set(event.pointerId, to);
    this.#travelled += gap(from, to);
    if (pivot) this.#zoom(gap(to, pivot) / Math.max(gap(from, pivot), 1), pivot);
    else this.#pan(to[0] - from[0], to[1] - from[1]);
  }

  #pan(right, down) {
    this.#framed = null;
    this.#camera.x -= right / this.#camera.scale;
    this.#camera.y -= down / this.#camera.scale;
    this.#redraw();
  }

  #zoom(factor, about = [this.#camera.width / 2, this.#camera.height / 2]) {
    const camera = this.#camera;
    const [x, y] = camera.at(...about);
    const least = Math.min(camera.width, camera.height) / sideOf(sceneBounds) / 2;
    camera.scale = Math.max(Math.min(camera.scale * factor, MOST_PIXELS_A_CELL / cellM), least);
    const [movedX, movedY] = camera.at(...about);
    this.#pan((movedX - x) * camera.scale, (movedY - y) * camera.scale);
  }

  // The change under a point, or else the nearest that a finger may have meant.
  #changeAt(place) {
    const [x, y] = this.#camera.at(...place);
    const reach = REACH_PIXELS / this.#camera.scale;
    const around = { left: x - reach, right: x + reach, top: y - reach, bottom: y + reach };
    const near = this.#state.changes.filter((change) => meet(change.bounds, around));
    const probe = element("canvas").getContext("2d");
    const gap = (change) => Math.hypot(middleOf(change.bounds)[0] - x, middleOf(change.bounds)[1] - y);
    const under = near.find((change) => probe.isPointInPath(change.path, x, y, "evenodd"));
    return under ?? near.sort((a, b) => gap(a) - gap(b))[0] ?? null;
  }

  #redraw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      ["before", "after"].forEach((date, side) => {
        const context = this.#camera.begin(byId(date));
        drawPlane(context, this.#camera, this.#state.planes[side])?.then(() => this.#redraw());
      });
      this.#drawChanges(this.#camera.begin(byId("marks")));
      this.#drawScale();
    });
  }

  #drawChanges(context) {
    if (!byId("outlines").checked) return;
    const { changes, chosen } = this.#state;
    const [seen, pixel] = [this.#camera.bounds, 1 / this.#camera.scale];
    const dot = DOT_PIXELS * pixel;
    context.lineWidth = 2 * pixel;
    context.lineJoin = "round";
    for (const change of changes.filter((each) => meet(each.bounds, seen))) {
      const side = sideOf(change.bounds);
      if (side < 2 * dot) {
        const [x, y] = middleOf(change.bounds);
        context.fillStyle = `rgb(${change.colour})`;
        context.fillRect(x - dot / 2, y - dot / 2, dot, dot);
        continue;
      }
      // Close up, a fill would hide the roof that is to be judged.
      context.fillStyle = `rgb(${change.colour} / ${side > 80 * pixel ? 0 : 0.4})`;
      context.strokeStyle = `rgb(${change.colour})`;
      context.fill(change.path, "evenodd");
      context.stroke(change.path);
    }
    for (const [colour, width] of chosen ? [["255 255 255", 6], [chosen.colour, 3]] : []) {
      Object.assign(context, { strokeStyle: `rgb(${colour})`, lineWidth: width * pixel });
      context.stroke(chosen.path);
    }
  }

  #drawScale() {
    const most = 120 / this.#camera.scale;
    const decade = 10 ** Math.floor(Math.log10(most));
    const metres = [5, 2, 1].map((each) => each * decade).find((each) => each <= most);
    byId("scale").textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
    byId("scale").style.width = `${metres * this.#camera.scale}px`;
  }
}
