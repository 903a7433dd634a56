// The HTTP API, through `keirin ui`.

/** Leaves out what is null or empty. */
export function withQuery(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
  return given.size ? `${path}?${given}` : path;
}

export async function request(path, query, options) {
  const response = await fetch(withQuery(`/v1/${path}`, query), options).catch(() => {
    throw new Error("Cannot reach `keirin ui`. Is it still running?");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("content-type")?.includes("json");
  throw new Error(isJson ? (await response.json()).message : await response.text());
}

export const get = async (path, query) => (await request(path, query)).json();

export const post = (path, query, body) => request(path, query, { method: "POST", body: JSON.stringify(body) });

/** Whether they may see its file and its output. */
export const mayRead = (me, job) => !me.own_jobs_only || job.owner === me.name;

export const mayControl = (me, job) => mayRead(me, job) && (me.role === "admin" || me.pools.some((own) => `${job.pool}/`.startsWith(own.replace(/\/?$/, "/"))));
