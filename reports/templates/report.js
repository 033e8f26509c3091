// Filters the list of requirements, opens the one that a link points at, and undoes that on Back.
const filters = document.getElementById("filters");
const [search, check, expand, shown] = ["search", "check", "expand", "shown"].map((id) => document.getElementById(id));
const statusButtons = [...filters.querySelectorAll("[data-status]")];
const results = [...document.querySelectorAll("details")];
const texts = results.map((result) => result.textContent.toLowerCase());
const STATUSES = {{ colours | list | tojson }};
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const pressed = () => statusButtons.filter(isPressed).map((button) => button.dataset.status);
const opened = () => results.map((result) => result.open);
const setOpened = (flags) => results.forEach((result, index) => (result.open = flags[index]));

// A word that names an outcome asks for that outcome: a result that holds can well mention "violated".
function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/);
  const others = words.filter((word) => !STATUSES.includes(word));
  const choices = [pressed(), words.filter((word) => STATUSES.includes(word))];
  results.forEach((result, index) => {
    result.hidden = !(
      choices.every((statuses) => statuses.length === 0 || statuses.includes(result.dataset.status)) &&
      (check.value === "" || check.value === result.dataset.check) &&
      others.every((word) => texts[index].includes(word))
    );
  });
  shown.textContent = `${results.filter((result) => !result.hidden).length} of ${results.length} shown`;
}

function setFilters(words, kind, statuses) {
  [search.value, check.value] = [words, kind];
  statusButtons.forEach((button) => button.setAttribute("aria-pressed", statuses.includes(button.dataset.status)));
  applyFilters();
}

function reveal(hash) {
  const result = results.find((candidate) => `#${candidate.id}` === hash);
  if (!result) return;
  if (result.hidden) setFilters("", "", []);
  result.open = true;
  result.scrollIntoView();
}

// The place is kept as that of the link on the screen, since what lies above it may be laid out anew.
function leaveBy(link) {
  const place = { link: [...document.links].indexOf(link), top: link.getBoundingClientRect().top };
  history.replaceState({ ...place, filters: [search.value, check.value, pressed()], opened: opened() }, "");
}

function arrive() {
  const state = history.state;
  if (!state) return reveal(location.hash);
  history.replaceState(null, "");
  setFilters(...state.filters);
  setOpened(state.opened);
  const scroll = () => scrollBy(0, document.links[state.link].getBoundingClientRect().top - state.top);
  scroll();
  requestAnimationFrame(scroll); // after the browser's own attempt
}

function measureBar() {
  const covered = getComputedStyle(filters).position === "sticky" ? filters.offsetHeight : 0;
  document.documentElement.style.setProperty("--bar", `${covered}px`);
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
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.href === location.href) reveal(link.hash);
  else leaveBy(link);
});
window.addEventListener("popstate", arrive);
window.addEventListener("pageshow", arrive);
window.addEventListener("resize", measureBar);
window.addEventListener("beforeprint", () => {
  const before = opened();
  setOpened(results.map(() => true));
  window.addEventListener("afterprint", () => setOpened(before), { once: true });
});
filters.hidden = false;
measureBar();
applyFilters();
