// <photo-viewer> shows one picture, or two with a divider. Dragging looks round it, unless `onstroke` is given.
import { h, render } from "../core/dom.js";
import { clamp } from "../core/util.js";
import { button, icon, iconButton } from "../views/parts.js";

const [SMALLEST_SIDE, FITTED_SIDE, ZOOMED_SIDE] = [16, 2560, 16384];
const ZOOMS = [0.25, 0.5, 1, 2, 4, 8]; // Screen pixels for each of the picture's.
const SHORTEST_STROKE_PX = 3;
const DIVIDER_KEYS = { ArrowLeft: -0.02, ArrowRight: 0.02, PageDown: -0.1, PageUp: 0.1, Home: -1, End: 1 };

let lastView = {}; // So that the next run on a photo is shown at the spot that the user was studying.

class PhotoViewer extends HTMLElement {
  #props;
  #zoom = null; // Null fits the picture.
  #wasZoomed = false;
  #split = 0.5;
  #drag = null;
  #line = null; // The stroke that is being drawn.
  #resizes = new ResizeObserver(() => this.#render());

  set props(props) {
    const [before, now] = [this.#props?.facts, props.facts];
    if (before && (before.width !== now.width || before.height !== now.height))
      [this.#zoom, this.#wasZoomed] = [null, false];
    this.#props = props;
    this.#render();
  }

  connectedCallback() {
    this.#resizes.observe(this);
    if (lastView.identity !== this.#identity) return;
    const { zoom, split, left, top } = lastView;
    [this.#zoom, this.#wasZoomed, this.#split] = [zoom, zoom !== null, split];
    this.#render();
    this.#viewport.scrollTo(left, top);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  get #identity() {
    const { source, facts } = this.#props;
    return `${source} ${facts.width} ${facts.height}`;
  }

  get #viewport() {
    return this.querySelector(".viewport");
  }

  get #box() {
    return this.querySelector(".canvas").getBoundingClientRect();
  }

  /** The next zoom in a direction: a number, null for fitting, or undefined if there is none. */
  #nextZoom(direction) {
    const [{ width, height }, viewport] = [this.#props.facts, this.#viewport];
    const fitted = viewport
      ? devicePixelRatio * Math.min(viewport.offsetWidth / width, viewport.offsetHeight / height)
      : 0;
    const zooms = [null, ...ZOOMS.filter((zoom) => zoom > 1.1 * fitted)];
    return zooms[Math.max(zooms.indexOf(this.#zoom), 0) + direction];
  }

  /** Zoom, and keep a point of the screen, by default the middle, on the same point of the picture. */
  #zoomTo(zoom, at) {
    const [view, before] = [this.#viewport.getBoundingClientRect(), this.#box];
    const [x, y] = at ? [at.clientX, at.clientY] : [view.left + view.width / 2, view.top + view.height / 2];
    this.#zoom = zoom;
    this.#wasZoomed ||= zoom !== null;
    this.#render();
    const after = this.#box;
    this.#viewport.scrollBy(
      after.left + ((x - before.left) * after.width) / before.width - x,
      after.top + ((y - before.top) * after.height) / before.height - y,
    );
  }

  /** The part of the picture that is in view, as its left edge and width on the screen. */
  #visibleSpan() {
    const [box, viewport] = [this.#box, this.#viewport];
    return [Math.max(box.left, viewport.getBoundingClientRect().left), Math.min(box.width, viewport.clientWidth)];
  }

  #placeDivider() {
    if (!this.isConnected) return;
    const { scrollLeft, scrollTop } = this.#viewport;
    lastView = { identity: this.#identity, zoom: this.#zoom, split: this.#split, left: scrollLeft, top: scrollTop };
    const [left, width] = this.#visibleSpan();
    const at = left + width * this.#split;
    this.style.setProperty("--cut", `${at - this.#box.left}px`);
    this.style.setProperty("--divider", `${at - this.#viewport.getBoundingClientRect().left}px`);
  }

  #setSplit(split) {
    this.#split = clamp(split, 0, 1);
    this.#render();
  }

  #slideTo = ({ clientX }) => {
    const [left, width] = this.#visibleSpan();
    this.#setSplit((clientX - left) / width);
  };

  #toPixels({ clientX, clientY }) {
    const box = this.#box;
    return [clientX - box.left, clientY - box.top].map((length) => (length * this.#props.facts.width) / box.width);
  }

  #dragFrom(down) {
    const [viewport, from] = [this.#viewport, this.#toPixels(down)];
    const { scrollLeft, scrollTop } = viewport;
    if (down.currentTarget.matches(".divider")) return this.#slideTo;
    if (this.#props.onstroke) {
      return (move) => {
        if (Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) >= SHORTEST_STROKE_PX)
          this.#line = [...from, ...this.#toPixels(move)];
        this.#render();
      };
    }
    if (this.#zoom === null) return this.#props.sides.length > 1 ? this.#slideTo : null;
    // A finger scrolls the picture by itself.
    return down.pointerType === "touch"
      ? null
      : (move) => viewport.scrollTo(scrollLeft + down.clientX - move.clientX, scrollTop + down.clientY - move.clientY);
  }

  #pointer = {
    onpointerdown: (down) => {
      if (down.button || !down.isPrimary) return;
      this.#drag = this.#dragFrom(down);
      down.currentTarget.setPointerCapture(down.pointerId);
    },
    onpointermove: (move) => move.isPrimary && this.#drag?.(move),
    onpointerup: () => this.#line && this.#props.onstroke?.(this.#line),
    onlostpointercapture: () => {
      this.#drag = this.#line = null;
      this.#render();
    },
  };

  #divider() {
    const onkeydown = (event) =>
      event.key in DIVIDER_KEYS && (event.preventDefault(), this.#setSplit(this.#split + DIVIDER_KEYS[event.key]));
    const slider = {
      role: "slider",
      tabindex: 0,
      "aria-label": "Divider between the two pictures",
      "aria-valuenow": Math.round(100 * this.#split),
    };
    return [
      h(".divider", { ...slider, ...this.#pointer, onkeydown }, icon("sides")),
      h(
        ".tags",
        null,
        this.#props.sides.map(({ label }) => h("span.tag.name", null, label)),
      ),
    ];
  }

  #zoomTools() {
    const step = (direction, name, label) =>
      iconButton(name, label, {
        unavailable: this.#nextZoom(direction) === undefined,
        onclick: () => this.#zoomTo(this.#nextZoom(direction)),
      });
    const text = this.#zoom === null ? "Fit" : `${100 * this.#zoom} %`;
    const toggle = button(
      ".quiet",
      {
        id: "zoom",
        title: "Switch between the whole picture and 100 %",
        onclick: () => this.#zoomTo(this.#zoom === null ? 1 : null),
      },
      text,
    );
    return h(".zoom", null, step(-1, "subtract", "Zoom out"), toggle, step(1, "add", "Zoom in"), this.#props.enlarge);
  }

  #render() {
    const { sides, facts, onstroke, tools } = this.#props;
    const line = this.#line ?? this.#props.line;
    // The input is never shown in more detail than a reduced result has, which would flatter it.
    const side = clamp(Math.max(facts.width, facts.height), SMALLEST_SIDE, this.#wasZoomed ? ZOOMED_SIDE : FITTED_SIDE);
    const ends = line && { x1: line[0], y1: line[1], x2: line[2], y2: line[3] };
    const mode = onstroke ? "drawing" : this.#zoom !== null ? "zoomed" : sides.length > 1 && "comparing";
    const ondblclick = onstroke
      ? null
      : (event) => this.#zoomTo(this.#zoom === null ? Math.max(1, this.#nextZoom(1) ?? 1) : null, event);
    const canvas = h(
      ".canvas",
      {
        class: mode,
        style: { width: this.#zoom === null ? null : `${(this.#zoom * facts.width) / devicePixelRatio}px` },
        ondblclick,
        ...this.#pointer,
      },
      sides.map(({ url, label }) =>
        h("stored-picture", { props: { url, side, alt: sides.length > 1 ? label : "The photo" } }),
      ),
      ends &&
        h(
          "svg.stroke",
          { viewBox: `0 0 ${facts.width} ${facts.height}`, "aria-hidden": true },
          h("line", ends),
          h("line", ends),
        ),
    );
    const viewport = h(
      ".viewport",
      {
        role: "group",
        "aria-label": "Picture",
        tabindex: this.#zoom === null ? undefined : 0,
        onscroll: () => this.#placeDivider(),
      },
      canvas,
    );
    this.style.setProperty("--aspect", facts.width / facts.height);
    render(
      this,
      h(".well", null, viewport, sides.length > 1 && this.#divider()),
      h(".tools", null, tools, this.#zoomTools()),
    );
    this.#placeDivider();
  }
}

customElements.define("photo-viewer", PhotoViewer);
