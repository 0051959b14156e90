
// The map and the list, kept in step.

byId("work").hidden = !changes.length;
byId("key").hidden = !data.planes.length;
for (const plane of ["rise", "contrast"]) byId(`key-${plane}`).hidden = plane !== differencePlane;

function choose(change) {
  const names = change ? [...columns.keys()].filter((name) => change.value(name) !== null) : [];
  const listed = (name) => FIELDS.has(name) && !["id", "kind", "register"].includes(name);
  const entry = (name) =>
    element("div", {}, element("dt", {}, FIELDS.get(name)?.label ?? name), element("dd", {}, textOf(change, name)));
  byId("chosen").replaceChildren(...names.filter((name) => !listed(name)).map(entry));
  map.show({ chosen: change });
  list.choose(change);
}

function visit(change) {
  choose(change);
  map.frame(change.bounds, 2 * data.contextM);
  byId("map").scrollIntoView({ block: "nearest" });
}

function showView(name) {
  for (const button of byId("views").children) button.ariaPressed = button.textContent === name;
  map.show({ planes: views.get(name) ?? [differencePlane, differencePlane] });
  if (views.has(name)) list.show(views.get(name));
}

const viewNames = [...views.keys(), ...(differencePlane ? ["Difference"] : [])];
byId("views").append(...viewNames.map((name) => element("button", { onclick: () => showView(name) }, name)));
const map = new SwipeMap(choose);
const list = new WorkList((matching) => map.show({ changes: matching }), visit);
showView(viewNames[0]);
list.refresh();
