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

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const conversation of conversations) {
    const text = conversation.textContent.toLowerCase();
    conversation.hidden = !words.every((word) => text.includes(word));
  }
  const shown = conversations.filter((conversation) => !conversation.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${conversations.length}`;
}

if (search) {
  search.addEventListener("input", filter);
  filter();
}
