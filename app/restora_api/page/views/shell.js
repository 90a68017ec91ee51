// The frame of the page: the header, the three panes and the dialogs.
import { h } from "../core/dom.js";
import { state, update } from "../core/state.js";
import { takeFiles } from "../model/intake.js";
import { keyDialog, questionDialog } from "./dialogs.js";
import { galleriesDialog, openGalleries } from "./galleries.js";
import { list } from "./list.js";
import { button, callout, chooser, icon } from "./parts.js";
import { settings } from "./settings.js";
import { stage } from "./stage.js";

const openKey = () => update({ dialog: { name: "key" } });

function header(isReady) {
  const hasGalleries = isReady && Object.values(state.setup.tasks).some((task) => task.gallery_field);
  return h(
    "header.top",
    null,
    h(
      "a.brand",
      { href: "#", "aria-label": "Restora, start" },
      h("img", { src: "page/icon.svg", alt: "", width: 24, height: 24 }),
      h("h1", null, "Restora"),
    ),
    isReady &&
      chooser(
        ".add",
        { id: "files", multiple: true, onfiles: takeFiles },
        icon("add"),
        h("span", null, "Add", h("span.wide", null, " files")),
      ),
    h(
      "nav",
      { "aria-label": "Service" },
      isReady && button(".quiet.narrow", { onclick: () => document.querySelector("#list").scrollIntoView() }, "Recent"),
      hasGalleries && button(".quiet", { onclick: () => openGalleries() }, "Galleries"),
      (state.locked || state.setup?.needs_key) && button(".quiet", { onclick: openKey }, "Key"),
      h("a.button.quiet.wide", { href: "docs" }, "API"),
    ),
  );
}

function waiting() {
  if (!state.locked) return h("main.welcome", null, h("p.hint", null, "Connecting…"));
  return h(
    "main.welcome",
    null,
    h("h2", null, "This service needs a key"),
    h("p.hint", null, "Its operator can give you one."),
    button(".primary", { onclick: openKey }, "Enter a key"),
  );
}

export function shell() {
  const isReady = state.setup && !state.locked;
  return [
    header(isReady),
    h(
      "div",
      { id: "notices" },
      state.trouble &&
        callout("caution", `${state.trouble.replace(/ Try again.*/, "")} Nothing is lost, and the page keeps trying.`),
      state.failure &&
        callout("error", state.failure, button("", { onclick: () => update({ failure: null }) }, "Dismiss")),
    ),
    isReady
      ? h(
          "main.panes",
          { key: "panes", class: state.dragging && !state.dialog && "dragging" },
          stage(),
          settings(),
          list(),
        )
      : waiting(),
    state.dialog?.name === "key" && keyDialog(),
    state.dialog?.name === "galleries" && galleriesDialog(),
    state.question && questionDialog(),
  ];
}
