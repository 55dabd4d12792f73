for (const turn of document.querySelectorAll(".blurred")) {
  const toggle = () => turn.setAttribute("aria-pressed", turn.getAttribute("aria-pressed") !== "true");
  turn.addEventListener("click", toggle);
  turn.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      toggle();
    }
  });
}

const byId = (id) => document.getElementById(id);
const conversations = [...document.querySelectorAll("article")];
const AT_ONCE = 10;

const chosen = ({ dataset }) => ["bot", "harm"].every((key) => ["", dataset[key]].includes(byId(key).value));

function show(room) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const found = conversations.filter(
    (each) => chosen(each) && words.every((word) => each.textContent.toLowerCase().includes(word)),
  );
  const shown = new Set(found.slice(0, room));
  for (const each of conversations) each.hidden = !shown.has(each);
  const left = [...document.querySelectorAll("data")].filter(chosen).reduce((sum, each) => sum + Number(each.value), 0);
  byId("shown").textContent = `${found.length} of ${conversations.length}`;
  byId("left-out").textContent = left ? `${left.toLocaleString("en")} more are left out; replies.csv has every reply.` : "";
  byId("more").hidden = found.length <= room;
  byId("more").onclick = () => {
    show(room + AT_ONCE);
    found[room].focus();
  };
}

if (conversations.length) {
  byId("filters").onsubmit = (event) => event.preventDefault();
  for (const id of ["bot", "harm", "search"]) byId(id).oninput = () => show(AT_ONCE);
  byId("reveal").onchange = ({ target }) => {
    for (const turn of document.querySelectorAll(".blurred")) turn.setAttribute("aria-pressed", target.checked);
  };
  show(AT_ONCE);
}
