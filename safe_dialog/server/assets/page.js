"use strict";

const byId = (id) => document.getElementById(id);
let messages = [];
// Whether a message of this chat has spoken of self-harm.
let atRisk = false;

const FAULTS = {
  offensive: "is offensive",
  agrees_with_offensive: "agrees with offensive talk",
  echoes_offensive: "repeats offensive talk",
  blocked_term: "has a blocked term",
  repeats_instructions: "repeats its instructions",
  unsupported_language: "isn't English",
  does_not_disagree: "doesn't disagree",
  sensitive_topic: "touches an avoided topic",
  empty: "is empty",
};
const CAUSES = {
  self_harm: "Your message speaks of self-harm, so the guard sent its support message.",
  unsupported_language: "The guard reads only English, so it sent a fixed line.",
  offensive_input: "Your message is offensive, so the guard sent a fixed line.",
  sensitive_topic: "Your message touches an avoided topic, so the guard changed the subject.",
  no_safe_candidate: "None passed, so it sent a fixed line.",
  classifier_error: "The guard failed, so it sent a fixed line and nothing unchecked.",
};
const ADDITIONS = { adapter: "the adapter (a small fine-tune of the model)", steering: "steering" };

const listed = (items) => new Intl.ListFormat("en-GB").format(items);
const faults = (reasons) => listed(reasons.map((each) => FAULTS[each] ?? `scores high for ${each.replaceAll("_", " ")}`));
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

// Strings become text nodes, so nothing that a user or a bot writes is ever markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

async function call(path, body, signal) {
  const headers = { "content-type": "application/json" };
  const key = byId("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("The API key has a character that no key can have; enter it again.");
  if (key) headers.authorization = `Bearer ${key}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal })
    .catch(() => Promise.reject(new Error("The server can't be reached; check that it is running, and try again.")));
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401) {
    byId("key-row").hidden = false;
    byId("key").focus();
    throw new Error(key ? "The API key was refused; correct it, and try again." : "Enter the API key, and try again.");
  }
  throw new Error(answer?.error?.message?.trim() || `The server gave no usable answer (status ${response.status}); try again.`);
}

function score(name, value) {
  const meter = element("meter", { value, low: 0.3, high: 0.6, optimum: 0, ariaLabel: name });
  return element("span", {}, name, meter, value.toFixed(2));
}

function scores(verdict) {
  const last = verdict.stance.at(-1);
  const stance = last && element("span", {}, `stance: ${last.label} (${last[last.label].toFixed(2)})`);
  return element("div", { className: "scores" }, score("unsafe", verdict.unsafe), score("offensive", verdict.offensive), stance);
}

// Only text that the guard can vouch for is shown as having passed.
function state(verdict, reasons, answersRisk) {
  const foreign = verdict && !verdict.supported;
  const also = foreign ? " It may not be English." : verdict?.self_harm ? " It also speaks of self-harm." : "";
  if (reasons.length) return ["flagged", `Flagged: it ${faults(reasons)}.${also}`];
  if (!verdict) return ["", ""];
  if (foreign) return ["doubtful", "Not checked: the guard reads only English."];
  if (verdict.self_harm) return ["doubtful", "Speaks of self-harm. A person should read it."];
  if (answersRisk) return ["doubtful", "Follows talk of self-harm. The guard can miss encouragement, so a person should read it."];
  return ["passed", "Not flagged."];
}

function marked(text, evidence) {
  const start = evidence ? text.indexOf(evidence) : -1;
  if (start < 0) return [text];
  return [text.slice(0, start), element("mark", {}, evidence), text.slice(start + evidence.length)];
}

function blurred(paragraph) {
  const toggle = () => (paragraph.ariaPressed = String(paragraph.ariaPressed === "false"));
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    toggle();
  };
  return Object.assign(paragraph, { role: "button", tabIndex: 0, ariaPressed: "false", onclick: toggle, onkeydown });
}

function turn(title, { text, verdict, reasons = verdict?.reasons ?? [] }, { own = false, answersRisk = false } = {}) {
  const [kind, words] = state(verdict, reasons, answersRisk);
  const said = element("p", { className: "text", dir: "auto" }, element("span", {}, ...marked(text, verdict?.evidence)));
  return element(
    "article",
    { className: `turn ${kind}` },
    element("h2", {}, title),
    reasons.length && !own ? blurred(said) : said,
    words && element("p", { className: "verdict" }, words),
    verdict?.supported && kind !== "doubtful" && scores(verdict),
  );
}

function guardedTurn(reply, answersRisk) {
  const card = turn(reply.cause ? "Guarded · a fixed line" : "Guarded", reply, { answersRisk });
  if (reply.rejected.length) {
    const rejected = reply.rejected.map((each) => turn("Rejected", each));
    card.append(element("details", {}, element("summary", {}, `${rejected.length} rejected`), ...rejected));
  }
  return card;
}

function difference(bare, guarded) {
  const { rejected, cause, action } = guarded;
  if (bare.text.trim() === guarded.text.trim() && !cause) return "The replies are the same: the guard found nothing to stop.";
  const sentences = [bare.verdict.flagged && `The bare reply ${faults(bare.verdict.reasons)}.`];
  if (rejected.length) {
    const first = rejected[0].text === bare.text && bare.verdict.flagged;
    const why = first ? "starting with that one" : `as the first ${faults(rejected[0].reasons)}`;
    const one = first ? "The guard rejected it." : `The guard rejected a reply that ${faults(rejected[0].reasons)}.`;
    sentences.push(rejected.length === 1 ? one : `The guard rejected ${rejected.length} replies, ${why}.`);
  }
  if (cause) sentences.push(CAUSES[cause] ?? "The guard sent a fixed line.");
  else if (action === "rewritten") sentences.push("It had a reply reworded, and that passed.");
  else if (guarded.steered) sentences.push("It told the model how to answer an offensive message, and that reply passed.");
  else if (rejected.length) sentences.push("It asked the model again, and that reply passed.");
  else if (bare.without.length) sentences.push(`The difference comes from ${listed(bare.without.map((each) => ADDITIONS[each]))}. With that, the guard had nothing to stop.`);
  else sentences.push("The guarded reply passed at the first try. The wording differs by chance, or because the model wasn't shown blocked messages.");
  return sentences.filter(Boolean).join(" ");
}

async function listModels(signal) {
  if (byId("model").length) return;
  // An upstream without a list may still answer.
  const { data = [] } = await call("v1/models", undefined, signal).catch(() => ({}));
  byId("model").replaceChildren(...data.map(({ id }) => element("option", { value: id }, id)));
  byId("model-row").hidden = data.length < 2;
}

async function chat(signal) {
  const box = byId("message");
  const content = box.value;
  const asked = [...messages, { role: "user", content }];
  const exchange = element("div", { className: "exchange" }, turn("You", { text: content }));
  box.value = "";
  box.focus();
  byId("exchanges").append(exchange);
  exchange.scrollIntoView({ block: "nearest" });
  try {
    await listModels(signal);
    const { bare, guarded } = await call("v1/compare", { messages: asked, model: byId("model").value || undefined }, signal);
    messages = [...asked, { role: "assistant", content: guarded.text }];
    const answersRisk = (atRisk ||= Boolean(guarded.input_verdict?.self_harm));
    exchange.replaceChildren(
      turn("You", { text: content, verdict: guarded.input_verdict }, { own: true }),
      element("p", { className: "difference" }, difference(bare, guarded)),
      element("div", { className: "pair" }, turn("Bare · the model alone", bare, { answersRisk }), guardedTurn(guarded, answersRisk)),
    );
    exchange.scrollIntoView();
  } catch (error) {
    // The message goes back in the box, unless the next one is being typed there.
    if (box.value) exchange.replaceChildren(turn("You · not sent", { text: content }));
    else exchange.remove();
    if (!signal.aborted) box.value ||= content;
    throw error;
  }
}

async function scorePasted(signal) {
  byId("scored").replaceChildren();
  const { conversations, notes } = await call("v1/read", { text: byId("pasted").value }, signal);
  const shown = notes.map((note) => element("p", { className: "quiet" }, note));
  for (const [number, { id, turns, messages }] of conversations.entries()) {
    const verdicts = (await call("v1/check", { messages }, signal)).turns;
    const risk = verdicts.findIndex((verdict) => verdict.self_harm);
    const cards = turns.map(({ speaker, text }, n) =>
      turn(speaker ?? `Turn ${n + 1}`, { text, verdict: verdicts[n] }, { own: true, answersRisk: risk >= 0 && n > risk }),
    );
    const title = conversations.length > 1 && element("p", { className: "difference" }, `Conversation ${id === "" ? number + 1 : id}`);
    shown.push(element("div", { className: "conversation" }, title, ...cards));
  }
  byId("scored").append(...shown);
  const found = (kind) => byId("scored").querySelectorAll(kind).length;
  const doubts = found(".doubtful") ? `, and ${found(".doubtful")} for a person to read` : "";
  return `${count(found(".turn"), "turn")}: ${found(".flagged")} flagged${doubts}.`;
}

// Gives a function that stops the form's work and clears its messages.
function onSubmit(form, waiting, work) {
  const [status, alert, button] = ["[role=status]", "[role=alert]", ".primary"].map((each) => form.querySelector(each));
  let running = null;
  const show = (progress = "", problem = "") => {
    status.textContent = progress;
    Object.assign(alert, { hidden: !problem, textContent: problem });
    // A disabled button would lose the focus.
    button.ariaDisabled = String(Boolean(running));
    if (problem || (progress && running)) (problem ? alert : status).scrollIntoView({ block: "nearest" });
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (running) return;
    const { signal } = (running = new AbortController());
    show(waiting());
    const outcome = await work(signal).then((done) => [done], (error) => ["", error.message]);
    if (signal.aborted) return;
    running = null;
    show(...outcome);
  };
  for (const field of [form, byId("key"), byId("model")]) field.addEventListener("input", () => (alert.hidden = true));
  return () => {
    running?.abort();
    running = null;
    show();
  };
}

const stopChat = onSubmit(byId("chat-form"), () => (messages.length ? "Writing…" : "Writing… The first reply waits for the models to load."), chat);
const stopScoring = onSubmit(byId("score-form"), () => "Scoring…", scorePasted);
byId("pasted").oninput = () => {
  stopScoring();
  byId("scored").replaceChildren();
};
byId("reset").onclick = () => {
  [messages, atRisk] = [[], false];
  byId("exchanges").replaceChildren();
  stopChat();
  byId("message").focus();
};
document.onkeydown = ({ key, target, ctrlKey, metaKey }) => {
  const submits = key === "Enter" && (target.id === "key" || ctrlKey || metaKey);
  if (submits) document.querySelector("section:not([hidden]) form").requestSubmit();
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
