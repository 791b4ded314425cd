// Calls the console's API.

/** @typedef {URLSearchParams | Record<string, string>} Query */

/** Storage belongs to one origin, port and all, so other tabs of this console can read it and nothing else can. */
export function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return false;
  localStorage.setItem('token', token);
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {RequestInit} request
 */
async function call(path, query, request) {
  const headers = { authorization: `Bearer ${localStorage.getItem('token')}`, 'content-type': 'application/json' };
  const response = await fetch(`/api/${path}?${new URLSearchParams(query)}`, { ...request, headers }).catch(() => {
    throw new Error(
      'The console does not answer. Start `backstop console` again, and open the address that it prints.',
    );
  });
  const answer = await response.json().catch(() => ({ error: `the console answered ${response.status}` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/**
 * @template Answer
 * @param {string} path
 * @param {Query} query
 * @returns {Promise<Answer>}
 */
export function get(path, query = {}) {
  return call(path, query, {});
}

/**
 * @template Answer
 * @param {string} path
 * @param {Query} query
 * @param {object} body
 * @returns {Promise<Answer>}
 */
export function post(path, query, body = {}) {
  return call(path, query, { method: 'POST', body: JSON.stringify(body) });
}
