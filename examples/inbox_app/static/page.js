// The page around the bell. <reach-inbox> itself needs only its two tags in index.html.
const find = (selector) => document.querySelector(selector);
const watched = find("#watched"), form = find("form");

function entry(heading, text, id = "") {
  const [item, strong, paragraph] = ["li", "strong", "p"].map((tag) => document.createElement(tag));
  strong.textContent = heading;
  paragraph.textContent = text.trim();
  item.id = id;
  item.append(strong, paragraph);
  return item;
}

async function update() {
  const person = watched.value;
  const { comments, mails, digest } = await (await fetch(`/people/${person}/page`)).json();
  if (person !== watched.value) return;
  find("#digest").textContent = digest;
  for (const { author, text, number } of comments.slice(find("#comments").children.length)) {
    find("#comments").append(entry(author, text, `comment-${number}`));
  }
  for (const { subject, text } of mails.slice(find("#mails").children.length)) {
    find("#mails").prepend(entry(subject, text));
  }
}

watched.addEventListener("change", () => {
  find("reach-inbox").setAttribute("token-url", `/people/${watched.value}/token`);
  find("#mailbox").textContent = `${watched.selectedOptions[0].text}’s mail`;
  find("#mails").replaceChildren();
  update();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = JSON.stringify(Object.fromEntries(new FormData(form)));
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch("/comments", { method: "POST", headers, body }).catch(() => null);
  find("#problem").textContent = reply?.ok ? "" : "The comment was not posted. Is the example still running?";
  if (!reply?.ok) return;
  form.elements.text.value = "";
  update();
});

update();
setInterval(update, 1000);
