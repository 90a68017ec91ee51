// The dialogs for the API key and for confirming a deletion.
import { changeKey, key } from "../core/api.js";
import { h } from "../core/dom.js";
import { state, update } from "../core/state.js";
import { button, callout, modal } from "./parts.js";

export function keyDialog() {
  const onsubmit = (event) => {
    event.preventDefault();
    const { secret, remember } = event.target.elements;
    changeKey(secret.value.trim(), remember.checked);
  };
  const hint = key()
    ? "A key is in use. Each key's owner has jobs and galleries of their own."
    : "The service's operator can give you one.";
  return modal(
    "key-dialog",
    "API key",
    () => update({ dialog: null }),
    h(
      "form.stack",
      { onsubmit },
      state.locked && key() ? callout("error", "That key was not accepted.") : h("p.hint", null, hint),
      h(
        "label.field",
        null,
        h("span.label", null, key() ? "New key" : "Key"),
        h("input", {
          name: "secret",
          type: "password",
          autocomplete: "off",
          autofocus: true,
          required: true,
          pattern: "[ -~]+",
        }),
      ),
      h("label.check", null, h("input", { name: "remember", type: "checkbox" }), "Remember it on this device"),
      h(
        ".row.end",
        null,
        key() && button("", { onclick: () => changeKey(null) }, "Forget the key"),
        h("button.primary", null, "Use this key"),
      ),
    ),
  );
}

export function questionDialog() {
  const { title, text, verb, action } = state.question;
  const onclose = ({ target }) => {
    update({ question: null });
    if (target.returnValue) action();
  };
  const answer = (value) => (event) => event.target.closest("dialog").close(value);
  const buttons = [
    button("", { autofocus: true, onclick: answer("") }, "Keep"),
    button(".danger", { onclick: answer("yes") }, verb),
  ];
  return modal("question", title, onclose, h(".stack", null, h("p", null, text), h(".row.end", null, buttons)));
}
