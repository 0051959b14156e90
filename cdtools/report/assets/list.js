
// The work list. Only one page of it is in the document, however many changes there are.

const PAGE_ROWS = 25;
const THUMBNAIL_PIXELS = 96;

const fixed = (digits, signDisplay = "auto") =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay }).format;
const FIELDS = new Map([
  ["id", { label: "Id" }],
  ["kind", { label: "Kind", words: true }],
  ["register", { label: "Register", words: true }],
  ["area_m2", { label: "Area m²", format: fixed(0) }],
  ["height_before_m", { label: "Before m", format: fixed(1) }],
  ["height_after_m", { label: "After m", format: fixed(1) }],
  ["height_change_m", { label: "Change m", format: fixed(1, "exceptZero") }],
  ["volume_change_m3", { label: "Volume m³", format: fixed(0, "exceptZero") }],
  ["confidence", { label: "Confidence", format: fixed(2) }],
]);

function textOf(change, name) {
  const value = change.value(name);
  if (value === null) return "";
  if (name === "x" || name === "y") return String(Number(value.toPrecision(9)));
  return (FIELDS.get(name)?.format ?? String)(value);
}

function kindLabel(kind) {
  const label = element("span", { className: "kind" }, kind);
  label.dataset.kind = kind;
  return label;
}

class WorkList {
  #fields = [...FIELDS.keys()].filter((name) => columns.get(name)?.some((value) => value !== null));
  #texts = [...columns.values()].filter((values) => values.some((value) => typeof value === "string"));
  #order = { name: "area_m2", sign: -1 };
  #planes = [];
  #matching = [];
  #page = 0;
  #chosen = null;
  #onFilter;
  #onPick;

  constructor(onFilter, onPick) {
    [this.#onFilter, this.#onPick] = [onFilter, onPick];
    const rank = (kind) => Object.keys(data.colours).indexOf(kind);
    for (const kind of [...new Set(columns.get("kind"))].sort((a, b) => rank(a) - rank(b))) {
      const box = element("input", { type: "checkbox", checked: true, value: String(kind) });
      byId("kinds").append(element("label", {}, box, " ", kindLabel(kind)));
    }
    byId("least-confidence").parentElement.hidden = !this.#fields.includes("confidence");
    byId("status").hidden = !columns.has("register");
    byId("status").append(...Object.entries(data.statuses).map(([name, title]) => element("option", { title }, name)));
    byId("filters").oninput = () => this.refresh();
    byId("filters").onsubmit = (event) => event.preventDefault();
    byId("previous").onclick = () => this.#turnTo(this.#page - 1);
    byId("next").onclick = () => this.#turnTo(this.#page + 1);
    byId("download").onclick = () => this.#download();
  }

  show(planes) {
    this.#planes = planes;
    this.#turnTo(this.#page);
  }

  refresh() {
    const kinds = new Set([...byId("kinds").querySelectorAll(":checked")].map((box) => box.value));
    const [area, confidence] = ["least-area", "least-confidence"].map((id) => Number(byId(id).value));
    const [status, sought] = [byId("status").value, byId("search").value.trim().toLowerCase()];
    const mentions = (change) =>
      String(change.value("id")) === sought ||
      this.#texts.some((values) => values[change.index]?.toLowerCase().includes(sought));
    const { name, sign } = this.#order;
    const compare = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
    this.#matching = changes
      .filter((change) => kinds.has(String(change.value("kind"))) && (!status || change.value("register") === status))
      .filter((change) => change.value("area_m2") >= area && change.value("confidence") >= confidence)
      .filter((change) => !sought || mentions(change))
      .sort((a, b) => compare(a.value(name), b.value(name)));
    this.#onFilter(this.#matching);
    this.#turnTo(0);
  }

  choose(change) {
    this.#chosen = change;
    const place = this.#matching.indexOf(change);
    const page = place < 0 ? this.#page : Math.floor(place / PAGE_ROWS);
    if (page !== this.#page) this.#turnTo(page);
    const row = this.#markChosen();
    if (!row) return;
    // Only the list scrolls. On a phone, scrollIntoView would take the map off the screen.
    const frame = byId("rows");
    const least = row.offsetTop + row.offsetHeight - frame.clientHeight;
    frame.scrollTop = Math.min(Math.max(frame.scrollTop, least), row.offsetTop - byId("list").tHead.offsetHeight);
  }

  #markChosen() {
    const rows = [...byId("list").tBodies[0].rows];
    for (const row of rows) row.ariaCurrent = row.change === this.#chosen ? "true" : null;
    return rows.find((row) => row.ariaCurrent);
  }

  #turnTo(page) {
    const [first, total, count] = [page * PAGE_ROWS, this.#matching.length, fixed(0)];
    const shown = this.#matching.slice(first, first + PAGE_ROWS);
    this.#page = page;
    byId("list").tHead.rows[0].replaceChildren(...this.#cells((name) => this.#heading(name), this.#captions()));
    byId("list").tBodies[0].replaceChildren(...shown.map((change) => this.#row(change)));
    byId("shown").textContent = total
      ? `${count(first + 1)}–${count(first + shown.length)} of ${count(total)}`
      : "No change matches";
    byId("previous").disabled = page === 0;
    byId("next").disabled = first + PAGE_ROWS >= total;
    byId("rows").scrollTop = 0;
    this.#markChosen();
  }

  #cells(cellFor, thumbnails) {
    const [id, ...others] = this.#fields.map(cellFor);
    return [id, thumbnails, ...others];
  }

  get #pictured() {
    const [Before, After] = this.#planes;
    const named = Object.entries({ Before, After, Difference: differencePlane }).filter(([, plane]) => plane);
    return named.length ? named : [["Outline"]];
  }

  #captions() {
    return element("th", { className: "thumbnails" }, ...this.#pictured.map(([name]) => element("span", {}, name)));
  }

  #heading(name) {
    const { label, words } = FIELDS.get(name);
    const sorted = this.#order.name === name;
    const onclick = () => {
      this.#order = { name, sign: sorted ? -this.#order.sign : words || name === "id" ? 1 : -1 };
      this.refresh();
      byId(`sort-${name}`).focus();
    };
    const button = element("button", { id: `sort-${name}`, onclick }, label);
    const cell = element("th", { className: words ? "words" : "" }, button);
    if (sorted) cell.setAttribute("aria-sort", this.#order.sign > 0 ? "ascending" : "descending");
    return cell;
  }

  #row(change) {
    const thumbnails = this.#pictured.map(([title, plane]) => {
      const canvas = element("canvas", { title, role: "img" });
      drawThumbnail(canvas, change, plane, THUMBNAIL_PIXELS);
      return canvas;
    });
    const cellFor = (name) => {
      const [{ label, words }, text] = [FIELDS.get(name), textOf(change, name)];
      const cell = element("td", { className: words ? "words" : "" }, name === "kind" ? kindLabel(text) : text);
      if (name !== "kind") cell.dataset.label = label;
      if (name === "register") cell.dataset.status = text;
      return cell;
    };
    const onclick = () => this.#onPick(change);
    const onkeydown = (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
      const next = this.#matching[this.#matching.indexOf(change) + step];
      if (!next) return;
      event.preventDefault();
      this.#onPick(next);
      this.#markChosen().focus();
    };
    const cells = this.#cells(cellFor, element("td", { className: "thumbnails" }, ...thumbnails));
    return element("tr", { tabIndex: 0, change, onclick, onkeydown }, ...cells);
  }

  #download() {
    const lines = [data.csv[0], ...this.#matching.map((change) => data.csv[change.index + 1])];
    // Without the byte order mark Excel misreads accents.
    const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
    element("a", { href, download: "changes.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
