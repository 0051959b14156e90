// The report's data, laid out in metres with x to the east and y to the south.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const columns = new Map(data.columns);

const [eastByCol, eastByRow, , northByCol, northByRow] = data.toMetres;
const cellsToMetres = [eastByCol, -northByCol, eastByRow, -northByRow, 0, 0];
const cellM = Math.sqrt(Math.abs(eastByCol * northByRow - eastByRow * northByCol));
const inMetres = (col, row) => [eastByCol * col + eastByRow * row, -northByCol * col - northByRow * row];

function boundsOf(points) {
  const bounds = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const [x, y] of points) {
    bounds.left = Math.min(bounds.left, x);
    bounds.right = Math.max(bounds.right, x);
    bounds.top = Math.min(bounds.top, y);
    bounds.bottom = Math.max(bounds.bottom, y);
  }
  return bounds;
}

const boundsOfCells = (col, row, width, height) =>
  boundsOf([col, col + width].flatMap((x) => [inMetres(x, row), inMetres(x, row + height)]));
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const sideOf = (bounds) => Math.max(bounds.right - bounds.left, bounds.bottom - bounds.top);
const middleOf = (bounds) => [(bounds.left + bounds.right) / 2, (bounds.top + bounds.bottom) / 2];
const sceneBounds = boundsOfCells(0, 0, ...data.size);

class Change {
  rings = [];
  #path;

  constructor(index) {
    this.index = index;
  }

  value(name) {
    return columns.get(name)?.[this.index] ?? null;
  }

  get colour() {
    return (data.colours[this.value("kind")] ?? data.colours.changed).join(" ");
  }

  get path() {
    return (this.#path ??= new Path2D(this.rings.map((ring) => `M${ring.join("L")}Z`).join("")));
  }
}

const changes = columns.get("id").map((_, index) => new Change(index));
{
  let next = 0;
  const coordinate = () => data.points[next++] / data.pointsACell;
  data.ringLengths.forEach((length, ring) => {
    changes[data.ringOwners[ring]].rings.push(Array.from({ length }, () => inMetres(coordinate(), coordinate())));
  });
  for (const change of changes) change.bounds = boundsOf(change.rings.flat());
}

// What a canvas shows: the place at its middle, and its CSS pixels a metre.
class Camera {
  constructor(width, height) {
    Object.assign(this, { width, height });
  }

  frame(bounds, marginM = 0) {
    [this.x, this.y] = middleOf(bounds);
    const [across, down] = [bounds.right - bounds.left, bounds.bottom - bounds.top];
    this.scale = Math.min(this.width / (across + 2 * marginM), this.height / (down + 2 * marginM));
    return this;
  }

  at(left, top) {
    return [this.x + (left - this.width / 2) / this.scale, this.y + (top - this.height / 2) / this.scale];
  }

  get bounds() {
    return boundsOf([this.at(0, 0), this.at(this.width, this.height)]);
  }

  // Clears a canvas, and returns a context that draws in metres.
  begin(canvas) {
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    const context = canvas.getContext("2d");
    const [left, top] = this.at(0, 0);
    context.scale(this.scale * devicePixelRatio, this.scale * devicePixelRatio);
    context.translate(-left, -top);
    return context;
  }
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
