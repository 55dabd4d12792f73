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

const search = document.getElementById("search");
const conversations = [...document.querySelectorAll("article")];

const more = document.getElementById("more");
const AT_ONCE = 10;
let room = AT_ONCE;

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let found = 0;
  for (const conversation of conversations) {
    const text = conversation.textContent.toLowerCase();
    const matches = words.every((word) => text.includes(word));
    found += matches;
    conversation.hidden = !matches || found > room;
  }
  document.getElementById("shown").textContent = `${found} of ${conversations.length}`;
  more.hidden = found <= room;
}

if (search) {
  search.addEventListener("input", filter);
  more.addEventListener("click", () => {
    room += AT_ONCE;
    filter();
  });
  filter();
}
