// Addresses have the form #/section/item?filters, so that every view can be shared as a link.

import { queryOf } from "./api.js";

export function href(path, id = "", query = {}) {
  const filters = queryOf(query);
  return `#/${path}${id ? `/${encodeURIComponent(id)}` : ""}${filters && `?${filters}`}`;
}

/** `id` stays percent-encoded, fit for a path of the API. No real name or id needs encoding. */
export function currentRoute() {
  const [, path, id, filters] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  const query = Object.fromEntries(new URLSearchParams(filters));
  return { path, id: encodeURIComponent(id).replaceAll(".", "%252E"), query };
}

/** Changes the page's filters, and its address with them, without leaving it. */
export function amend(route, changes) {
  Object.assign(route.query, changes);
  if (!route.signal.aborted)
    history.replaceState(null, "", href(route.path, route.id, route.query));
}
