"use strict";
// Sorting and searching the review list. Everything else works without a script.
const list = document.getElementById("entries");
if (list) {
  const entries = [...list.children];
  const texts = entries.map((entry) => entry.textContent.toLowerCase());
  const [search, sort, count] = ["search", "sort", "count"].map((id) => document.getElementById(id));

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    entries.forEach((entry, index) => (entry.hidden = !words.every((word) => texts[index].includes(word))));
    count.textContent = `${entries.filter((entry) => !entry.hidden).length} of ${entries.length}`;
  };
  const order = () => {
    const key = sort.value;
    const number = (entry) => (entry.dataset[key] === "" ? -Number.MAX_VALUE : Number(entry.dataset[key]));
    const byName = (a, b) => a.dataset[key].localeCompare(b.dataset[key], "en", { numeric: true });
    const compare = key === "model" || key === "problem" ? byName : (a, b) => number(b) - number(a);
    list.append(...(key ? [...entries].sort(compare) : entries));
  };
  const reveal = () => {
    const entry = document.querySelector(".entry:target");
    if (entry) {
      [entry.hidden, entry.open] = [false, true];
      entry.scrollIntoView();
    }
  };

  search.form.hidden = false;
  search.form.addEventListener("submit", (event) => event.preventDefault());
  search.addEventListener("input", filter);
  sort.addEventListener("change", order);
  addEventListener("hashchange", reveal);
  for (const entry of entries) {
    entry.addEventListener("toggle", () => {
      for (const code of entry.open ? entry.querySelectorAll(".code") : []) {
        const matched = code.querySelector(".matched");
        if (matched) code.scrollTop = matched.offsetTop - code.clientHeight / 3;
      }
    });
  }
  filter();
  reveal();
}
