// <clip-player> plays one video, or two in step, on the input's timeline. It also shows the part to work on.
import { h, render } from "../core/dom.js";
import { clamp, formatClock, rounded } from "../core/util.js";
import { button, iconButton } from "../views/parts.js";
import { MARGIN_S, Track } from "./track.js";

const SHORTEST_PART_S = 0.1;

class ClipPlayer extends HTMLElement {
  #props;
  #tracks = [];
  #time = 0;
  #wanted = null; // The time to seek to next.
  #isSeeking = false;
  #isPlaying = false;
  #stopAt = 0;
  #frame = 0;
  #only = null; // The side that is shown alone.

  set props(props) {
    const before = this.#tracks;
    this.#props = props;
    this.#tracks = props.sides.map(
      (side) => before.find(({ url }) => url === side.url) ?? new Track(side, () => this.#goTo(this.#time)),
    );
    before.filter((track) => !this.#tracks.includes(track)).forEach((track) => track.close());
    if (this.#tracks.some((track) => !before.includes(track))) this.#goTo(props.sides.at(-1).offset);
    this.#render();
  }

  disconnectedCallback() {
    queueMicrotask(() => {
      if (this.isConnected) return;
      this.#isPlaying = false;
      this.#tracks.forEach((track) => track.close());
    });
  }

  /** The times between which playback loops: those of the result, or else of the chosen part. */
  get #loop() {
    const [{ trim, seconds }, result] = [this.#props, this.#tracks[1]];
    return result && !result.problem
      ? [result.offset, result.end]
      : [trim?.start ?? 0, Math.min(trim?.end ?? seconds, seconds)];
  }

  async #goTo(time) {
    this.#time = this.#wanted = time;
    if (this.#isSeeking) return;
    this.#isSeeking = true;
    while (this.#wanted !== null) {
      const target = this.#wanted;
      this.#wanted = null;
      this.#tracks.forEach(({ video }) => video.pause());
      await Promise.all(this.#tracks.map((track) => track.seek(target)));
    }
    this.#isSeeking = false;
    this.#stopAt = this.#time < this.#loop[1] - SHORTEST_PART_S / 2 ? this.#loop[1] : this.#props.seconds;
    this.#render();
  }

  #toggle = () => {
    this.#isPlaying = !this.#isPlaying;
    cancelAnimationFrame(this.#frame);
    this.#goTo(this.#time); // On pausing, this brings both videos to the same frame.
    this.#tick();
  };

  #tick = () => {
    if (this.#isPlaying) this.#frame = requestAnimationFrame(this.#tick);
    if (this.#isPlaying && !this.#isSeeking) this.#keepInStep();
    this.#render();
  };

  #keepInStep() {
    const active = this.#tracks.filter((track) => track.covers(this.#time));
    const lead = active.at(-1); // The result leads if it can, because it plays the sound.
    if (this.#tracks.every(({ problem }) => problem)) return (this.#isPlaying = false);
    this.#time = lead?.time ?? Infinity;
    if (this.#time >= this.#stopAt - MARGIN_S) return this.#goTo(this.#loop[0]);
    if (active.some((track) => !track.holds(this.#time))) return this.#goTo(this.#time);
    for (const track of this.#tracks) {
      const [{ video }, behind] = [track, active.includes(track) ? this.#time - track.time : 0];
      video.muted = track !== lead;
      // A small lag is made up by changing speed, because a seek stutters. The constants were chosen by eye.
      if (Math.abs(behind) > 0.3 && !video.ended) return this.#goTo(this.#time);
      video.playbackRate = Math.abs(behind) < 0.01 ? 1 : 1 + clamp(4 * behind, -0.5, 0.5);
      active.includes(track) ? track.play() : video.pause();
    }
  }

  #trimmer() {
    const { trim, seconds } = this.#props;
    const [start, end] = [Math.min(trim.start ?? 0, seconds), Math.min(trim.end ?? seconds, seconds)];
    const handle = (name, value, least, most, whole) => {
      const oninput = ({ target }) => {
        const time = clamp(Number(target.value), least, most);
        trim.set(name, Math.abs(time - whole) < 0.02 ? undefined : rounded(time, 2));
        this.#goTo(time);
      };
      return h("input", {
        type: "range",
        min: 0,
        max: seconds,
        step: "any",
        value,
        "aria-label": `${name === "end" ? "End" : "Start"} of the part`,
        "aria-valuetext": formatClock(value),
        oninput,
      });
    };
    const style = { "--from": start / seconds, "--to": end / seconds };
    const handles = [
      handle("start", start, 0, Math.max(end - SHORTEST_PART_S, 0), 0),
      handle("end", end, start + SHORTEST_PART_S, seconds, seconds),
    ];
    return [
      h("span.hint", null, "Trim"),
      h(".trim", { style }, handles),
      h(
        "span.hint.clock",
        { id: "trim" },
        start > 0 || end < seconds ? `${formatClock(start)} – ${formatClock(end)}` : "Whole clip",
      ),
    ];
  }

  #render() {
    const { sides, seconds, aspect, trim, tools, enlarge } = this.#props;
    const isPair = sides.length > 1;
    const screen = (track, index) => {
      const isOutside =
        track.facts &&
        !track.problem &&
        (this.#time < track.offset - MARGIN_S || this.#time > track.end + SHORTEST_PART_S);
      return h(
        "figure",
        {
          key: track.url,
          hidden: isPair && this.#only !== null && this.#only !== index,
          class: isOutside && "outside",
        },
        h("video-slot", { mounted: (slot) => slot.append(track.video), onclick: this.#toggle }),
        isPair && h("figcaption.tag.name", null, sides[index].label, isOutside && ": outside its part"),
        track.problem && h("p.bad", { role: "alert" }, track.problem),
      );
    };
    const view = (only, text) =>
      button("", { "aria-pressed": this.#only === only, onclick: () => ((this.#only = only), this.#render()) }, text);
    const isPlain = sides[0].label === "Before";
    const position = {
      type: "range",
      min: 0,
      max: seconds,
      step: "any",
      value: Math.min(this.#time, seconds),
      "aria-label": "Position",
      "aria-valuetext": formatClock(this.#time),
    };
    this.style.setProperty("--aspect", aspect);
    render(
      this,
      h(".well", null, h(".screens", { class: aspect > 1 && "landscape" }, this.#tracks.map(screen))),
      h(
        ".timeline",
        { "aria-busy": this.#isSeeking },
        iconButton(this.#isPlaying ? "pause" : "play", this.#isPlaying ? "Pause" : "Play", { onclick: this.#toggle }),
        h("input", { ...position, oninput: ({ target }) => (this.#goTo(Number(target.value)), this.#render()) }),
        h("span.hint.clock", null, `${formatClock(this.#time)} / ${formatClock(seconds)}`),
        enlarge,
        trim && seconds > SHORTEST_PART_S && this.#trimmer(),
      ),
      h(
        ".tools",
        null,
        isPair &&
          h(
            ".segments",
            null,
            view(null, "Both"),
            view(0, isPlain ? "Before" : "Other"),
            view(1, isPlain ? "After" : "This"),
          ),
        tools,
        this.#tracks.some(({ isCopy }) => isCopy) &&
          h("span.hint", { id: "copy-note" }, "Playing a small, silent copy. The file itself is not affected."),
      ),
    );
  }
}

customElements.define("clip-player", ClipPlayer);
