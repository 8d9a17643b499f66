// Search and filters for each list. Without this script the page still shows everything.
for (const finder of document.querySelectorAll(".finder")) {
  const section = finder.closest("section");
  const items = [...section.querySelectorAll(".item")];
  const menus = [...finder.querySelectorAll("select")];
  const search = finder.querySelector("input");
  const groups = [...section.querySelectorAll("details:has(> summary > .tally)")].map(part => {
    const tally = part.querySelector(".tally");
    return {part, tally, total: tally.textContent, open: part.open};
  });
  let texts;
  finder.hidden = false;
  finder.addEventListener("input", () => {
    texts ??= items.map(item => item.textContent.toLowerCase());
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = menus.filter(menu => menu.value);
    const isFiltered = words.length + chosen.length > 0;
    items.forEach((item, index) => {
      item.hidden = !(words.every(word => texts[index].includes(word))
        && chosen.every(menu => item.dataset[menu.name].split(" ").includes(menu.value)));
    });
    for (const {part, tally, total, open} of groups) {
      const count = part.querySelectorAll(".item:not([hidden])").length;
      tally.textContent = isFiltered ? `${count.toLocaleString("en")} of ${total}` : total;
      part.hidden = !count;
      part.open = isFiltered || open;
    }
    const found = items.filter(item => !item.hidden).length.toLocaleString("en");
    finder.querySelector("output").value = isFiltered ? `${found} found` : "";
  });
}

function setFilter(section, skill) {
  const finder = section?.querySelector(".finder");
  if (!finder) return;
  for (const field of finder.querySelectorAll("input, select")) field.value = field.name === "skill" ? skill : "";
  finder.dispatchEvent(new Event("input"));
}

// A link opens what it leads to, also where a filter or a closed part hides that.
function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (target?.closest("[hidden]")) setFilter(target.closest("section"), "");
  for (let part = target?.closest("details"); part; part = part.parentElement.closest("details")) part.open = true;
  target?.scrollIntoView();
}

document.addEventListener("click", event => {
  const link = event.target.closest("a");
  if (link?.dataset.choose) setFilter(document.getElementById("tasks"), link.dataset.choose);
  if (link) reveal(link.getAttribute("href"));
});
reveal(location.hash);
