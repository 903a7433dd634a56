// Shows the view that the URL names. Links load a new page, so history and bookmarks need no code.

import { get } from "./api.js";
import { h, showTrouble } from "./dom.js";
import { hosts } from "./hosts.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { overview } from "./overview.js";

const [, section, id] = location.pathname.split("/");
const views = new Map([["", overview], ["jobs", id ? job : jobs], ["hosts", hosts]]);

try {
  const me = await get("me");
  document.getElementById("me").textContent = `${me.name} · ${me.role}`;
  document.querySelector(`nav a[href="/${CSS.escape(section)}"]`)?.setAttribute("aria-current", "page");
  const view = views.get(section) ?? (() => [h("h1", "There is no such page")]);
  document.getElementById("view").replaceChildren(...(await view({ me, id, query: new URLSearchParams(location.search) })).filter(Boolean));
} catch (error) {
  showTrouble("page", error);
}
