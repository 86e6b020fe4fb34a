const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const form = document.querySelector("form");

function filter() {
  const suits = (set, {name, value}) => !value || !set.dataset[name] || set.dataset[name].split(",").includes(value);
  for (const set of all("article")) set.hidden = !all("select").every(select => suits(set, select));
  for (const index of all("section")) index.hidden = all("article", index).every(set => set.hidden);
  document.getElementById("nothing").hidden = !all("section").every(index => index.hidden);
}

// No shell finds a meaning in what this returns.
function plain(url) {
  const path = url.pathname.replace(/[^\w/.%~:@+-]/g, c => "%" + c.charCodeAt(0).toString(16).toUpperCase());
  return `${url.protocol}//${url.host}${path}`;
}

// Some S3 servers have nothing to say at a folder's URL, and there pip needs the flat list.
async function fillIn(index) {
  const url = new URL(index.dataset.index + "/", location.href);
  const show = (option, place) => {
    for (const span of all(".option", index)) span.textContent = option;
    for (const span of all(".url", index)) span.textContent = plain(place);
  };
  show("--extra-index-url", url);
  if (url.protocol !== "file:") {
    const page = await fetch(url).then(answer => answer.text()).catch(() => "");
    if (!page.includes("pypi:repository-version")) show("--find-links", new URL("links.html", url));
  }
  for (const button of all("button", index)) button.hidden = false;
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Pages that come by plain HTTP, as from S3's website endpoints, have no navigator.clipboard.
  const written = navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = await written || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}

form.hidden = false;
form.addEventListener("change", filter);
addEventListener("pageshow", filter);
for (const button of all("button")) button.addEventListener("click", () => copy(button));
for (const site of all(".site")) site.textContent = plain(new URL(".", location.href));
all("section").forEach(fillIn);
