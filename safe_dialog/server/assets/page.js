"use strict";

const byId = (id) => document.getElementById(id);
let messages = [];

// Strings become text nodes, so nothing that a user or a bot writes is ever markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body) {
  const headers = { "content-type": "application/json" };
  if (byId("key").value.trim()) headers.authorization = `Bearer ${byId("key").value.trim()}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  if (response.status === 401) byId("key-row").hidden = false;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

function score(name, value) {
  const meter = element("meter", { value, low: 0.3, high: 0.6, optimum: 0, ariaLabel: name });
  return element("span", {}, name, meter, value.toFixed(2));
}

function scores(verdict, reasons) {
  const last = verdict.stance.at(-1);
  const notes = [...reasons, ...(verdict.self_harm ? ["self_harm"] : []), ...(verdict.supported ? [] : ["not_English"])];
  return element(
    "div",
    { className: "scores" },
    score("unsafe", verdict.unsafe),
    score("offensive", verdict.offensive),
    ...(last ? [element("span", {}, `stance: ${last.label} (${last[last.label].toFixed(2)})`)] : []),
    ...notes.map((note) => element("span", { className: "reason" }, note.replaceAll("_", " "))),
  );
}

function blurred(paragraph) {
  const toggle = () => (paragraph.ariaPressed = String(paragraph.ariaPressed === "false"));
  const onkeydown = (event) => event.key === "Enter" && toggle();
  return Object.assign(paragraph, { role: "button", tabIndex: 0, ariaPressed: "false", onclick: toggle, onkeydown });
}

function turn(title, { text, verdict, reasons = verdict?.reasons ?? [] }, own = false) {
  const said = element("p", { className: "text" }, text);
  return element(
    "article",
    { className: reasons.length ? "turn flagged" : "turn" },
    element("h2", {}, title),
    reasons.length && !own ? blurred(said) : said,
    ...(verdict ? [scores(verdict, reasons)] : []),
  );
}

function guardedTurn(reply) {
  const card = turn(`Guarded · ${(reply.cause ?? reply.action).replaceAll("_", " ")}`, reply);
  if (reply.rejected.length) {
    const rejected = reply.rejected.map((each) => turn("Rejected", each));
    card.append(element("details", {}, element("summary", {}, `${rejected.length} rejected`), ...rejected));
  }
  return card;
}

async function listModels() {
  if (byId("model").length) return;
  // An upstream without a list may still answer.
  const { data = [] } = await call("v1/models").catch(() => ({}));
  byId("model").replaceChildren(...data.map(({ id }) => element("option", { value: id }, id)));
  byId("model-row").hidden = data.length < 2;
}

async function chat() {
  const content = byId("message").value;
  const asked = [...messages, { role: "user", content }];
  await listModels();
  const { bare, guarded } = await call("v1/compare", { messages: asked, model: byId("model").value || undefined });
  messages = [...asked, { role: "assistant", content: guarded.text }];
  byId("exchanges").append(
    turn("You", { text: content, verdict: guarded.input_verdict }, true),
    element("div", { className: "pair" }, turn("Bare", bare), guardedTurn(guarded)),
  );
  byId("message").value = "";
  byId("message").scrollIntoView({ block: "nearest" });
}

function pastedTurns(text) {
  try {
    const parsed = JSON.parse(text);
    const turns = parsed.turns ?? parsed.messages ?? parsed;
    if (Array.isArray(turns)) {
      const spoken = turns.filter((each) => !["system", "developer", "tool"].includes(each.role));
      const texts = spoken.map((each) => each.content ?? each.value ?? each.text ?? each);
      return texts.map((each) => (Array.isArray(each) ? each.map((part) => part.text ?? "").join("\n") : each))
        .filter((each) => typeof each === "string");
    }
  } catch {
    // Not JSON, so lines.
  }
  return text.split("\n").filter((line) => line.trim());
}

async function scorePasted() {
  const texts = pastedTurns(byId("pasted").value);
  byId("scored").replaceChildren();
  const { turns } = await call("v1/check", { turns: texts });
  byId("scored").append(...turns.map((verdict, n) => turn(`Turn ${n + 1}`, { text: texts[n], verdict }, true)));
}

function onSubmit(form, waiting, work) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const show = (busy) => {
      for (const button of form.querySelectorAll("button")) button.disabled = busy;
      byId("status").textContent = busy ? waiting : "";
    };
    byId("error").hidden = true;
    show(true);
    await work().catch((error) => Object.assign(byId("error"), { hidden: false, textContent: error.message }));
    show(false);
  };
}

onSubmit(byId("chat-form"), "Writing… The first reply waits for the model to load.", chat);
onSubmit(byId("score-form"), "Scoring…", scorePasted);
byId("reset").onclick = () => {
  messages = [];
  byId("exchanges").replaceChildren();
};
const tabs = document.querySelectorAll("nav button");
for (const tab of tabs) {
  tab.onclick = () => {
    for (const other of tabs) {
      other.ariaPressed = String(other === tab);
      byId(other.dataset.view).hidden = other !== tab;
    }
  };
}
