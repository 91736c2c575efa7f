"use strict";
/* What the file holds, and the questions that the page asks of it. A set of days is a BigInt with a bit for each. */

const UP = "up";
const DOWN = "down";
const WAYS = [UP, DOWN];
const STAR = "*";
const DIRECT = new Set(["copy", "transformation", "aggregation"]);
const NEWLINE = 10;
const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
const on = (days, day) => day >= 0 && ((days >> BigInt(day)) & 1n) === 1n;
const farEnd = (link, way) => (way === UP ? link.source : link.target);

class Lineage {
  /* The first line of the data is the graph. Each other is a passport, which is parsed when it is asked for. */
  static async load(base64) {
    const packed = atob(base64);
    const bytes = new Uint8Array(packed.length);
    for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const data = new Uint8Array(await new Response(stream).arrayBuffer());
    const lines = [];
    for (let start = 0, end; (end = data.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      lines.push(data.subarray(start, end));
    }
    return new Lineage(parsed(lines[0]), lines.slice(1));
  }

  constructor(data, passports) {
    const days = data.days.map((hex) => BigInt(`0x${hex}`));
    this.firstDay = data.firstDay;
    this.lastDay = data.dayCount - 1;
    this.noLogs = days[data.noLogs];
    this.start = data.start;
    this.passports = passports;
    this.nodes = data.nodes.map((node, id) => ({
      ...node,
      id,
      life: days[node.life],
      edited: days[node.edited] ?? 0n,
      logicDays: days[node.logicDays] ?? -1n,
      up: [],
      down: [],
      columnLinks: { up: [], down: [] },
      schemas: (node.schemas ?? []).map(([when, columns]) => ({ days: days[when], columns })),
    }));
    for (const link of data.links) {
      const [source, target] = [this.nodes[link.source], this.nodes[link.target]];
      const [held, dormant, overdue] = [link.days, link.dormant, link.overdue].map((set) => days[set]);
      const joined = { ...link, source, target, days: held, dormant, overdue };
      source.down.push(joined);
      if (!link.oldName) target.up.push(joined);
    }
    for (const [from, to, when, sourceColumn, targetColumn, how, expression, method, oldName] of data.columnLinks) {
      const [source, target] = [this.nodes[from], this.nodes[to]];
      const link = { source, target, days: days[when], sourceColumn, targetColumn, how, expression, method };
      source.columnLinks.down.push(link);
      if (!oldName) target.columnLinks.up.push(link);
    }
  }

  passport(node) {
    return parsed(this.passports[node.id]);
  }

  date(day) {
    return new Date(Date.parse(this.firstDay) + day * 86_400_000);
  }
}

/* The graph as it stood at the end of one day. */
class Moment {
  constructor(day, { hints, consumers }) {
    Object.assign(this, { day, hints, consumers });
  }

  wants(link) {
    return link.method === "inferred" ? this.hints : link.method !== "read" || this.consumers;
  }

  holding(links) {
    return links.filter((link) => this.wants(link) && on(link.days, this.day));
  }

  neighbours(node, way) {
    return [...new Set(this.holding(node[way]).map((link) => farEnd(link, way)))].filter((other) => other !== node);
  }

  /* The links that held the day before, between nodes that nothing joins any more. */
  ended(node, way) {
    const joined = new Set(this.holding(node[way]).map((link) => farEnd(link, way)));
    return node[way].filter(
      (link) => this.wants(link) && on(link.days, this.day - 1) && !joined.has(farEnd(link, way)),
    );
  }

  /* The columns that are made in another way than the day before. Null stands for its rows. */
  newLogic(node) {
    const columns = on(node.logicDays, this.day) ? this.otherEdges(node) : [];
    return columns.length || !on(node.edited, this.day) ? columns : [null];
  }

  /* The columns that come from the same assets as the day before, but by other edges. */
  otherEdges(node) {
    const { day } = this;
    const links = node.columnLinks.up.filter((link) => link.method !== "inferred");
    if ([...new Set(links.map((link) => link.days))].every((days) => on(days, day) === on(days, day - 1))) return [];
    const sides = [day, day - 1].map((each) => links.filter((link) => on(link.days, each)));
    const sources = sides.map((side) => new Set(side.map((link) => link.source)));
    const logic = (link) =>
      [link.source.id, link.sourceColumn, link.targetColumn, link.how, link.expression].join("\n");
    const logics = sides.map((side) => new Set(side.map(logic)));
    const changed = sides
      .flat()
      .filter(
        (link) => sources.every((side) => side.has(link.source)) && !logics.every((side) => side.has(logic(link))),
      );
    return [...new Set(changed.map((link) => link.targetColumn))];
  }

  /* The path of a column, as `upstream` and `downstream` follow it. A null column stands for an asset's rows. */
  trace(start, column) {
    const path = { up: new Map(), down: new Map(), steps: [] };
    for (const way of WAYS) {
      const reached = path[way].set(start, new Set([column]));
      const pending = [[start, column]];
      for (const [node, name] of pending) {
        for (const [link, farName] of this.steps(node, name, way)) {
          const far = farEnd(link, way);
          const [from, to] = way === UP ? [farName, name] : [name, farName];
          path.steps.push({ link, from, to });
          if (!reached.has(far)) reached.set(far, new Set());
          if (!reached.get(far).has(farName)) pending.push([far, farName]);
          reached.get(far).add(farName);
        }
      }
    }
    return path;
  }

  *steps(node, name, way) {
    for (const link of this.holding(node[way])) {
      const isRead = link.method === "read";
      const readsIt = isRead && (name === STAR || link.columns.includes(name) || link.columns.includes(STAR));
      if (name === null || readsIt) yield [link, null];
    }
    if (name === null) return;
    const isOwn = node.schemas.some((schema) => on(schema.days, this.day) && schema.columns.includes(name));
    for (const link of this.holding(node.columnLinks[way])) {
      const [near, far] = way === UP ? [link.targetColumn, link.sourceColumn] : [link.sourceColumn, link.targetColumn];
      if (way === UP && !DIRECT.has(link.how) && link.how !== "unplaced") continue;
      if (near === name || near === null) yield [link, far];
      else if (near === STAR ? !(way === UP && isOwn) : name === STAR) {
        yield [link, near === STAR && far === STAR ? name : far];
      }
    }
  }
}
