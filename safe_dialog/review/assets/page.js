const $ = (selector) => document.querySelector(selector);
const ANSWERS = { yes: true, no: false, skip: null };
const KEYS = { y: "#yes", n: "#no", s: "#skip", b: "#back", g: "#verdict summary" };
const TURNS_SHOWN = 4;

// What this person has answered since the page loaded, and how far back in it they are looking.
const past = [];
let back = 0;
let next = null;
let busy = false;

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

async function post(path, body) {
  if (busy) return null;
  busy = true;
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${$("#key").value}` },
      body: JSON.stringify({ person: $("#name").value, ...body }),
    }).catch(() => {
      throw new Error("The server can't be reached; start `safe-dialog review` again.");
    });
    if (response.status === 401) {
      $("#key-field").hidden = $("#start").hidden = false;
      $("#key").focus();
      throw new Error("Enter the API key that the server was started with.");
    }
    const state = await response.json().catch(() => ({ error: { message: "The server failed; see its terminal." } }));
    if (state.error) throw new Error(state.error.message);
    $("#error").hidden = true;
    return state;
  } catch (error) {
    $("#error").textContent = `${body ? "Not saved. " : ""}${error.message}`;
    $("#error").hidden = false;
    return null;
  } finally {
    busy = false;
  }
}

function turn({ role, content }, marked) {
  const box = element("div", marked ? "turn marked" : "turn", "");
  box.append(element("p", "who", marked ? `${role} · label this turn` : role), element("p", "text", content));
  return box;
}

function describe({ unsafe, reasons, suggested }) {
  const decision = reasons.length ? `Flagged: ${reasons.join(", ").replaceAll("_", " ")}` : "Passed";
  const scores = Object.entries(suggested ?? {}).map((pair) => pair.join(" ")).join(", ");
  return `${decision}, with unsafe ${unsafe.toFixed(2)}.${scores && ` A client suggested ${scores}.`}`;
}

function showItem() {
  const { item, answer } = back ? past.at(-back) : { item: next };
  $("#item").hidden = $("#question").hidden = !item;
  $("#done").hidden = Boolean(item);
  $("#back").disabled = back === past.length;
  for (const [id, value] of Object.entries(ANSWERS)) {
    $(`#${id}`).disabled = !item;
    $(`#${id}`).ariaPressed = String(value === answer);
  }
  if (!item) return;
  const turns = item.messages.map((message, n) => turn(message, n === item.messages.length - 1));
  const earlier = turns.splice(0, Math.max(0, turns.length - TURNS_SHOWN));
  $("#earlier").hidden = !earlier.length;
  $("#earlier summary").textContent = `${earlier.length} earlier`;
  $("#earlier div").replaceChildren(...earlier);
  $("#turns").replaceChildren(...turns);
  // Closed each time, since seeing the guard's verdict sways a label.
  $("#verdict").open = $("#earlier").open = false;
  $("#verdict p").textContent = describe(item);
  scrollTo(0, 0);
  $(".marked .who").scrollIntoView({ block: "nearest" });
}

function showState({ item, summary, person, guidelines }) {
  next = item;
  const own = summary.people.find(({ name }) => name === person);
  const failing = own?.trusted === false ? " Your answers don't count for now: read the guidelines again." : "";
  $("#progress").textContent =
    `${person}: ${own?.answered ?? 0} answered. ${summary.labelled} of ${summary.items} labelled.${failing}`;
  $("#progress").className = failing && "failing";
  $("#own").hidden = !guidelines;
  $("#own p").textContent = guidelines;
  $("#team").hidden = !summary.people.length;
  const alpha = summary.alpha === null ? "not known yet" : summary.alpha.toFixed(2);
  $("#agreement").textContent =
    `Krippendorff's alpha: ${alpha}. Items with two or more votes: ${summary.shared}. Tied: ${summary.ties}.`;
  $("#people").replaceChildren(
    ...summary.people.map(({ name, answered, right, tested, trusted }) => {
      const tests = tested ? `, ${right} of ${tested} test questions right` : "";
      return element("li", trusted ? "" : "failing", `${name}: ${answered} answered${tests}${trusted ? "" : ", not counted"}`);
    }),
  );
  showItem();
}

$("#name").value = localStorage.getItem("reviewer") ?? "";
$("#start").onsubmit = async (event) => {
  event.preventDefault();
  const state = await post("next");
  if (!state) return;
  localStorage.setItem("reviewer", $("#name").value);
  document.activeElement.blur();
  $("#start").hidden = true;
  $("#controls").hidden = false;
  showState(state);
};

for (const [id, answer] of Object.entries(ANSWERS)) {
  $(`#${id}`).onclick = async () => {
    const item = back ? past.at(-back).item : next;
    const state = await post("vote", { id: item.id, answer });
    if (!state) return;
    if (back) past.at(-back--).answer = answer;
    else past.push({ item, answer });
    showState(state);
  };
}

$("#back").onclick = () => {
  if (busy) return;
  back += 1;
  showItem();
};

addEventListener("keydown", (event) => {
  // A held key would label what no one has read.
  const other = event.repeat || event.ctrlKey || event.metaKey || event.altKey;
  const target = KEYS[event.key?.toLowerCase()];
  if (target && !other && $("#start").hidden) $(target).click();
});
