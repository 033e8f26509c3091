// Filters the list of requirements, and opens the one that a link points at.
const filters = document.getElementById("filters");
const [search, check, expand, shown] = ["search", "check", "expand", "shown"].map((id) => document.getElementById(id));
const statusButtons = [...filters.querySelectorAll("[data-status]")];
const results = [...document.querySelectorAll("details")];
const texts = results.map((result) => result.textContent.toLowerCase());
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

function applyFilters() {
  const statuses = statusButtons.filter(isPressed).map((button) => button.dataset.status);
  const words = search.value.toLowerCase().split(/\s+/);
  results.forEach((result, index) => {
    result.hidden = !(
      (statuses.length === 0 || statuses.includes(result.dataset.status)) &&
      (check.value === "" || check.value === result.dataset.check) &&
      words.every((word) => texts[index].includes(word))
    );
  });
  shown.textContent = `${results.filter((result) => !result.hidden).length} of ${results.length} shown`;
}

function reveal(hash) {
  const result = results.find((candidate) => `#${candidate.id}` === hash);
  if (!result) return;
  if (result.hidden) {
    search.value = check.value = "";
    statusButtons.forEach((button) => button.setAttribute("aria-pressed", false));
    applyFilters();
  }
  result.open = true;
  result.scrollIntoView();
}

for (const button of statusButtons) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", !isPressed(button));
    applyFilters();
  });
}
expand.addEventListener("click", () => {
  const visible = results.filter((result) => !result.hidden);
  const open = visible.some((result) => !result.open);
  visible.forEach((result) => (result.open = open));
});
filters.addEventListener("input", applyFilters);
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash));
window.addEventListener("hashchange", () => reveal(location.hash));
filters.hidden = false;
applyFilters();
reveal(location.hash);
