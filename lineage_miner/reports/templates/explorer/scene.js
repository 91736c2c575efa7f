"use strict";
/* Which boxes and arrows are on show. Whatever is left out is counted: on a fold, or on a box's handle. */

const AT_FIRST = { assets: 10, consumers: 5 };
const FOLD_STEP = 25;
const ROOM_AT_FIRST = 24;
const ROOM_FOR_A_PATH = 60;
const MOST_BOXES = 200;
const STYLES = ["flow", "dormant", "designed", "overdue", "hint", "read", "ended"];
const sideOf = (node, way) => `${node.id} ${way}`;

/* How many levels on each side can be open from the start, without crowding the page. */
function levelsThatFit(moment, focus, mostLevels) {
  const levels = { up: 0, down: 0 };
  const seen = new Set([focus]);
  const fronts = { up: [focus], down: [focus] };
  for (let level = 0; level < mostLevels; level++) {
    for (const way of WAYS.filter((each) => levels[each] === level)) {
      const next = new Set(fronts[way].flatMap((node) => moment.neighbours(node, way).slice(0, AT_FIRST.assets)));
      fronts[way] = [...next].filter((node) => !seen.has(node));
      const isCrowded = seen.size + fronts[way].length > ROOM_AT_FIRST || levels.up + levels.down >= mostLevels;
      if (level > 0 && (isCrowded || !fronts[way].length)) continue;
      fronts[way].forEach((node) => seen.add(node));
      levels[way]++;
    }
  }
  return levels;
}

class Scene {
  /* `opened` has what the reader chose for some sides of boxes: how many more to show of each group, or null. */
  constructor(moment, { focus, column, levels, opened }) {
    Object.assign(this, { moment, focus, levels, opened, folds: [], isFull: false });
    this.path = column === null ? null : moment.trace(focus, column);
    this.boxes = new Map([[focus, { node: focus, depth: { up: 0, down: 0 }, way: null }]]);
    for (const box of this.boxes.values()) WAYS.forEach((way) => this.open(box, way));
    this.folds = this.folds
      .map((fold) => ({ ...fold, nodes: fold.nodes.filter((node) => !this.boxes.has(node)) }))
      .filter((fold) => fold.nodes.length);
    this.arrows = this.joinBoxes();
  }

  open(box, way) {
    const { node } = box;
    const choice = this.opened.get(sideOf(node, way));
    const onPath = (each) => !!this.path?.[way].has(each);
    const isOpen = choice || (choice === undefined && box.depth[way] < this.levels[way]);
    const followsPath = choice === undefined && onPath(node) && this.boxes.size < ROOM_FOR_A_PATH;
    if (!isOpen && !followsPath) return;
    const wanted = this.moment
      .neighbours(node, way)
      .filter((each) => !this.boxes.has(each) && (isOpen || onPath(each)));
    wanted.sort((a, b) => onPath(b) - onPath(a) || b.down.length - a.down.length || a.id - b.id);
    for (const [group, atFirst] of Object.entries(AT_FIRST)) {
      const members = wanted.filter((each) => each.group === group);
      const asked = atFirst + (choice?.[group] ?? 0);
      const count = Math.min(members.length === asked + 1 ? asked + 1 : asked, MOST_BOXES - this.boxes.size);
      this.isFull ||= count < Math.min(asked, members.length);
      for (const each of members.slice(0, count)) {
        this.boxes.set(each, { node: each, depth: { [way]: box.depth[way] + 1 }, way, parent: node });
      }
      this.folds.push({ node, way, group, nodes: members.slice(count) });
    }
    if (isOpen) this.addEnded(node, way);
  }

  addEnded(node, way) {
    for (const far of this.moment
      .ended(node, way)
      .slice(0, AT_FIRST.assets)
      .map((link) => farEnd(link, way))) {
      if (this.boxes.has(far) || this.boxes.size >= MOST_BOXES) continue;
      this.boxes.set(far, { node: far, depth: {}, way, parent: node });
    }
  }

  /* One arrow for each pair of boxes, in the style of the surest link between them. */
  joinBoxes() {
    const { day } = this.moment;
    const arrows = [];
    for (const node of this.boxes.keys()) {
      const links = [...this.moment.holding(node.down), ...this.moment.ended(node, DOWN)];
      const styled = links
        .filter((link) => this.boxes.has(link.target))
        .map((link) => ({ link, style: styleOf(link, day) }));
      styled.sort((a, b) => STYLES.indexOf(b.style) - STYLES.indexOf(a.style));
      const before = new Set(node.down.filter((link) => on(link.days, day - 1)).map((link) => link.target));
      for (const [target, arrow] of new Map(styled.map((each) => [each.link.target, each]))) {
        arrows.push({ ...arrow, source: node, target, isNew: day > 0 && !before.has(target) });
      }
    }
    return arrows;
  }

  /* The neighbours on one side that neither a box nor a fold stands for. */
  hidden(node, way) {
    const folded = new Set(this.folds.flatMap((fold) => (fold.node === node && fold.way === way ? fold.nodes : [])));
    return this.moment.neighbours(node, way).filter((each) => !this.boxes.has(each) && !folded.has(each));
  }

  canClose(node, way) {
    return [...this.boxes.values()].some((box) => box.parent === node && box.way === way);
  }

  /* The columns of a node that lie on the path, or null if it is not on it. */
  columnsOnPath(node) {
    const sets = WAYS.map((way) => this.path?.[way].get(node)).filter(Boolean);
    return sets.length ? [...new Set(sets.flatMap((set) => [...set]))] : null;
  }

  /* The days on which a link of a box on show began, ended, fell silent or woke, or its logic changed. */
  daysOfChange() {
    const sets = new Map();
    const add = (key, days) => sets.set(key, (sets.get(key) ?? 0n) | days);
    const turns = (all) => [...all].reduce((found, days) => found | (days ^ (days << 1n)), 0n);
    let ofLogic = 0n;
    for (const node of this.boxes.keys()) {
      for (const link of [...node.up, ...node.down].filter((each) => this.moment.wants(each))) {
        add(`${link.source.id} ${link.target.id}`, link.days);
        add(link, link.dormant);
      }
      const links = node.columnLinks.up.filter((link) => this.moment.wants(link));
      ofLogic |= (turns(new Set(links.map((link) => link.days))) & node.logicDays) | node.edited;
    }
    return (turns(sets.values()) | ofLogic) & ~1n;
  }

  /* What happened to the boxes on show on this day, as [sign, words]. */
  changes() {
    const { moment } = this;
    const { day } = moment;
    const found = new Map();
    if (day === 0) return [];
    const say = (sign, link) =>
      found.set(`${link.source.id} ${link.target.id}`, [sign, `${link.source.name} → ${link.target.name}`]);
    for (const node of this.boxes.keys()) {
      for (const way of WAYS) {
        const before = new Set(node[way].filter((link) => on(link.days, day - 1)).map((link) => farEnd(link, way)));
        moment.ended(node, way).forEach((link) => say("ended", link));
        for (const link of moment.holding(node[way])) {
          const isDormant = on(link.dormant, day);
          if (!before.has(farEnd(link, way))) say("new", link);
          else if (isDormant !== on(link.dormant, day - 1)) say(isDormant ? "dormant" : "resumed", link);
        }
      }
      const columns = moment.newLogic(node).map((column) => column ?? "which rows it has");
      if (columns.length) found.set(node, ["logic", `${node.name}: ${columns.join(", ")}`]);
    }
    return [...found.values()];
  }
}

function styleOf(link, day) {
  if (!on(link.days, day)) return "ended";
  if (on(link.dormant, day)) return "dormant";
  if (on(link.overdue, day)) return "overdue";
  return { read: "read", inferred: "hint", declared: "designed", sql_code: "designed" }[link.method] ?? "flow";
}
