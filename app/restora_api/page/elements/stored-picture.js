// <stored-picture> shows a file that the service holds, at most `side` pixels large, once it comes into view.
// An <img> cannot fetch it itself, because it could neither send the key nor try again.
import { h, render } from "../core/dom.js";
import { limiter } from "../core/util.js";
import { fetchPicture } from "../model/media.js";
import { explain } from "../model/messages.js";
import { icon } from "../views/parts.js";

const inTurn = limiter(2); // Thumbnails must not take all the connections.

const visibility = new IntersectionObserver(
  (changes) => changes.forEach(({ target, isIntersecting }) => isIntersecting && target.reveal()),
  { rootMargin: "200px" },
);

class StoredPicture extends HTMLElement {
  #wanted = { url: null };
  #isRevealed = false;
  #loading = new AbortController();
  #objectUrl = null;

  set props(wanted) {
    const before = this.#wanted;
    this.#wanted = wanted;
    if (wanted.url === before.url && wanted.side === before.side) return;
    if (wanted.url !== before.url) this.#show(null); // A sharper copy replaces the picture only when it has arrived.
    if (this.#isRevealed) this.#load();
  }

  connectedCallback() {
    visibility.observe(this);
  }

  disconnectedCallback() {
    visibility.unobserve(this);
    queueMicrotask(() => {
      if (this.isConnected) return; // It was only moved.
      this.#loading.abort();
      this.#show(null);
    });
  }

  reveal() {
    if (!this.#isRevealed) this.#load();
    this.#isRevealed = true;
  }

  async #load() {
    this.#loading.abort();
    const [{ url, side }, { signal }] = [this.#wanted, (this.#loading = new AbortController())];
    const isThumbnail = this.classList.contains("thumbnail");
    const fetch = () => fetchPicture(url, side, signal);
    try {
      if (url) this.#show(await (isThumbnail ? inTurn(fetch) : fetch()));
    } catch (error) {
      if (!signal.aborted && !isThumbnail) render(this, h("p.bad", { role: "alert" }, explain(error)));
    }
  }

  #show(blob) {
    URL.revokeObjectURL(this.#objectUrl);
    this.#objectUrl = blob && URL.createObjectURL(blob);
    render(
      this,
      blob ? h("img", { src: this.#objectUrl, alt: this.#wanted.alt ?? "", draggable: "false" }) : icon("picture"),
    );
  }
}

customElements.define("stored-picture", StoredPicture);
