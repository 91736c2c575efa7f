"use strict";
/* Draws a scene, and lets the reader pan and zoom. */

const ARROW_WORDS = {
  flow: "Seen to run", dormant: "Dormant: its job is overdue", designed: "Declared, or in code only",
  overdue: "Declared, and its review is overdue", hint: "A hint, inferred from values", read: "Read", ended: "Ended on this day",
};

class Canvas {
  constructor(actions) {
    Object.assign(this, { actions, x: 0, y: 0, zoom: 1, stage: $("#stage") });
    this.listen();
  }

  /* `anchor` is the key of a box that is to stay where it is on the screen. */
  draw(scene, selected, anchor) {
    const before = this.layout, hadFocus = document.activeElement.closest("#boxes > *")?.dataset.key;
    Object.assign(this, { scene, layout: new Layout(scene) });
    const [was, now] = [before?.place(anchor), this.layout.place(anchor)];
    if (was && now) this.move((was.left - now.left) * this.zoom, (was.top - now.top) * this.zoom);
    const made = [...[...scene.boxes.values()].map((box) => this.box(box)), ...scene.folds.map((fold) => this.fold(fold))];
    for (const each of made) {
      const { left, top, height } = this.layout.place(each.dataset.key);
      Object.assign(each.style, { left: `${left}px`, top: `${top}px`, width: `${WIDTH}px`, height: `${height}px` });
    }
    $("#boxes").replaceChildren(...made);
    $("#arrows").replaceChildren(...scene.arrows.map((arrow) => this.arrow(arrow)), ...this.stubs(), ...this.steps());
    $("#world").classList.toggle("tracing", !!scene.path);
    this.mark(selected);
    if (hadFocus) (this.at(hadFocus) ?? this.at(boxKey(selected)))?.focus({ preventScroll: true });
  }

  at(key) {
    return $(`#boxes > [data-key="${key}"]`);
  }

  /* Only the selected box is a tab stop: the arrow keys reach the others. */
  mark(selected) {
    const key = boxKey(selected), stop = this.at(key) ? key : boxKey(this.scene.focus);
    for (const each of $("#boxes").children) {
      each.classList.toggle("selected", each.dataset.key === key);
      each.tabIndex = each.dataset.key === stop ? 0 : -1;
    }
    for (const each of $("#arrows").children) each.classList.toggle("near", each.ends?.includes(selected) ?? false);
  }

  box({ node, isGone }) {
    const { scene, actions } = this, { day } = scene.moment, [last, first] = nameParts(node), { shown, more } = rowsOf(scene, node);
    const absence = on(node.life, day) ? null : node.life >> BigInt(day) ? "not yet seen" : "dropped";
    const kind = ["table", "asset", "consumer"].includes(node.type) ? null : node.type.replaceAll("_", " ");
    const news = scene.moment.hasNewLogic(node) ? "new logic" : null, tag = absence ?? news ?? kind;
    const flags = {
      box: true, consumer: node.group === "consumers", unlogged: node.isUnlogged, focus: node === scene.focus,
      absent: absence || isGone, changed: news, aside: scene.path && !scene.columnsOnPath(node),
    };
    const row = (name) => name === null
      ? element("span", { class: "row rows" }, "which rows it has")
      : element("span", { class: "row", title: name, click: (event) => (event.stopPropagation(), actions.centre(node, name)) },
        name === STAR ? "* (columns not known)" : name);
    return element("div", {
      class: classes(flags), "data-key": boxKey(node), role: "button", "aria-label": node.name,
      click: () => actions.expand(node), dblclick: () => actions.centre(node),
    },
    element("span", { class: "head", title: node.name },
      element("b", {}, last), element("small", {}, element("span", {}, first || node.type), tag && element("i", {}, tag))),
    shown.map(row), more > 0 && element("span", { class: "row rows" }, `${more} more columns`),
    WAYS.map((way) => this.handle(node, way)));
  }

  handle(node, way) {
    const count = this.scene.hidden(node, way).length, isCut = node.beyond?.[way] > 0, words = `${way}stream`;
    if (!count && !isCut && !this.scene.canClose(node, way)) return null;
    const cut = isCut ? `${node.beyond[way].toLocaleString("en")} more ${words} are not in this file` : null;
    return element("button", {
      class: classes({ handle: true, [way]: true, close: !count && !isCut }), tabindex: -1,
      title: [count ? `Show ${count.toLocaleString("en")} more ${words}` : isCut ? null : `Hide what is ${words}`, cut].filter(Boolean).join("; "),
      click: (event) => (event.stopPropagation(), this.actions.toggle(node, way)), dblclick: (event) => event.stopPropagation(),
    }, count ? `+${count.toLocaleString("en")}` : isCut ? "…" : "−");
  }

  fold(fold) {
    const onPath = fold.nodes.filter((node) => this.scene.columnsOnPath(node)).length;
    const words = counted(fold.nodes.length, `more ${fold.group.slice(0, -1)}`) + (onPath ? `, ${onPath} on path` : "");
    const names = fold.nodes.slice(0, 15).map((node) => node.name).join("\n") + (fold.nodes.length > 15 ? "\n…" : "");
    return element("div", {
      class: `fold ${fold.group}`, "data-key": foldKey(fold), role: "button", title: names, click: () => this.actions.unfold(fold),
    }, words);
  }

  arrow({ source, target, link, style, isNew }) {
    const facts = [`${source.name} → ${target.name}`, ARROW_WORDS[style] + (style === "hint" ? `: ${Math.round(link.confidence * 100)}%` : "")];
    facts.push(link.about, link.oldName && `Built on its old name, ${link.oldName}`);
    const drawn = this.line(classes({ [style]: true, new: isNew }), this.layout.route(boxKey(source), boxKey(target)), facts);
    return Object.assign(drawn, { ends: [source, target] });
  }

  line(kind, d, facts) {
    const title = shape("title", {}, facts.filter(Boolean).join("\n"));
    return shape("g", { class: `arrow ${kind}` }, title, shape("path", { class: "halo", d }), shape("path", { class: "line", d }));
  }

  stubs() {
    return this.scene.folds.map((fold) => {
      const ends = [boxKey(fold.node), foldKey(fold)], heights = [HEAD / 2, FOLD / 2];
      if (fold.way === UP) [ends, heights].forEach((pair) => pair.reverse());
      return this.line("stub", this.layout.route(...ends, ...heights), []);
    });
  }

  /* The column's path, from row to row. Steps between the same rows share a line. */
  steps() {
    const { scene } = this, lines = new Map(), rows = new Map([...scene.boxes.keys()].map((node) => [node, rowsOf(scene, node).shown]));
    const height = (node, name) => {
      const index = rows.get(node).indexOf(name);
      return node.group === "consumers" ? HEAD / 2 : HEAD + ROW * ((index < 0 ? rows.get(node).length : index) + 0.5);
    };
    for (const { link, from, to } of scene.path?.steps ?? []) {
      const { source, target } = link;
      if (!rows.has(source) || !rows.has(target)) continue;
      const d = this.layout.route(boxKey(source), boxKey(target), height(source, from), height(target, to));
      const line = lines.get(d) ?? lines.set(d, { facts: new Set(), isHint: true }).get(d);
      const ends = [[source.name, from], [target.name, to]].map((end) => end.filter(Boolean).join(".")).join(" → ");
      line.facts.add(ends).add([link.how, link.expression].filter(Boolean).join(": "));
      line.isDirect ||= DIRECT.has(link.how) || (link.method === "read" && from !== null);
      line.isHint &&= link.method === "inferred";
    }
    return [...lines].map(([d, line]) =>
      this.line(classes({ step: true, indirect: !line.isDirect, hint: line.isHint }), d, [...line.facts]));
  }

  move(right, down, zoom = this.zoom) {
    Object.assign(this, { x: this.x + right, y: this.y + down, zoom });
    $("#world").style.transform = `translate(${this.x}px, ${this.y}px) scale(${zoom})`;
  }

  zoomBy(factor, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const zoom = Math.min(2, Math.max(0.1, this.zoom * factor)), grown = zoom / this.zoom - 1;
    this.move((this.x - x) * grown, (this.y - y) * grown, zoom);
  }

  /* Shows all of it; or, where that would take a zoom below `least`, as much as fits around the chosen box. */
  fit(least = 0.1) {
    const { width, height } = this.layout, top = 48, room = [this.stage.clientWidth - 56, this.stage.clientHeight - top - 52];
    const zoom = Math.max(least, Math.min(1.1, room[0] / width, room[1] / height)), focus = this.layout.place(boxKey(this.scene.focus));
    const offset = (size, free, centre) =>
      size * zoom <= free ? (free - size * zoom) / 2 : Math.min(0, Math.max(free - size * zoom, free / 2 - centre * zoom));
    const [x, y] = [28 + offset(width, room[0], focus.left + WIDTH / 2), top + offset(height, room[1], focus.top)];
    this.move(x - this.x, y - this.y, zoom);
  }

  /* Pans no further than it takes to bring some boxes into view, and the last of them for certain. */
  reveal(keys) {
    const margin = 48, { clientWidth, clientHeight } = this.stage;
    for (const { left, top, height } of keys.map((key) => this.layout.place(key)).filter(Boolean)) {
      const push = (start, size, room) => Math.max(0, margin - start) || Math.min(0, room - margin - start - size * this.zoom);
      this.move(push(this.x + left * this.zoom, WIDTH, clientWidth), push(this.y + top * this.zoom, height, clientHeight));
    }
  }

  /* The key of the nearest box or fold in a direction. */
  beside(key, right, down) {
    const here = this.layout.place(key), distance = (other) => {
      const there = this.layout.place(other), [x, y] = [there.left - here.left, there.top - here.top];
      return x * right + y * down > 0 ? Math.abs(x) * 10 + Math.abs(y) : Infinity;
    };
    const keys = this.layout.graph.nodes().filter((other) => distance(other) < Infinity);
    return keys.sort((a, b) => distance(a) - distance(b))[0];
  }

  listen() {
    const { stage } = this;
    stage.addEventListener("pointerdown", (event) => {
      if (!event.target.closest("#boxes > *, .overlay")) stage.setPointerCapture(event.pointerId);
      this.pointer = event;
    });
    stage.addEventListener("pointermove", (event) => {
      if (!stage.hasPointerCapture(event.pointerId)) return;
      this.move(event.clientX - this.pointer.clientX, event.clientY - this.pointer.clientY);
      this.pointer = event;
    });
    stage.addEventListener("wheel", (event) => {
      const { left, top } = stage.getBoundingClientRect();
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.0015)), event.clientX - left, event.clientY - top);
    }, { passive: false });
  }
}
