import { h } from "./dom.js";
import { linkTo } from "./route.js";

const box = { width: 184, height: 56 }, gap = { x: 64, y: 18 }, margin = 24;

/** graph draws a flow's steps from left to right, where the server has placed them. */
export function graph(nodes, namespace) {
  const top = Math.min(...nodes.map((node) => node.row));
  const x = (node) => margin + node.column * (box.width + gap.x);
  const y = (node) => margin + (node.row - top) * (box.height + gap.y);
  const width = Math.max(...nodes.map(x)) + box.width + margin;
  const height = Math.max(...nodes.map(y)) + box.height + margin;

  const edge = (from, to) => {
    const x1 = x(from) + box.width, y1 = y(from) + box.height / 2, x2 = x(to) - 2, y2 = y(to) + box.height / 2;
    // An edge that skips a column bows over the steps in between.
    const bow = to.column - from.column > 1 && Math.abs(y1 - y2) < box.height ? box.height : 0;
    const d = `M${x1} ${y1}C${x1 + gap.x * 0.6} ${y1 - bow} ${x2 - gap.x * 0.6} ${y2 - bow} ${x2} ${y2}m-6 -4l6 4l-6 4`;
    return h(from.tone === "done" ? "path.passed" : "path", { d });
  };
  const step = (node) => h("a.step", {
    "data-key": node.name, "data-tone": node.tone, "data-stop": node.job && "", title: [node.name, node.message].filter(Boolean).join(": "),
    href: node.job && linkTo("job", namespace, node.job),
    style: `left:${x(node)}px;top:${y(node)}px;width:${box.width}px;height:${box.height}px`,
  }, h("span.name", node.name), h("small", ["troubled", "failed"].includes(node.tone) && node.reason ? node.reason : node.phase));

  return h("div.graph", h("div", { style: `width:${width}px;height:${height}px` },
    h("svg", { width, height, "aria-hidden": "true" }, nodes.map((node) => node.after?.map((i) => edge(nodes[i], node)))),
    nodes.toSorted((a, b) => a.column - b.column || a.row - b.row).map(step)));
}
