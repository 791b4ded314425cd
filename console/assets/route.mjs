// Addresses. All that a view shows is in its URL, where a filter's parameters are named as its flags are.

const NOT_FILTERS = ['queue', 'message', 'run', 'job', 'treat', 'offset'];

/** @typedef {[string, string][]} Filter */

/**
 * @param {URLSearchParams} params
 * @returns {Filter}
 */
export function filterOf(params) {
  return [...params].filter(([name]) => !NOT_FILTERS.includes(name));
}

/**
 * @param {string} queue
 * @param {Filter} rest
 */
export function queryFor(queue, rest = []) {
  return new URLSearchParams([['queue', queue], ...rest]);
}

/**
 * @param {string} view
 * @param {string} queue
 * @param {Filter} rest
 */
export function link(view, queue, rest = []) {
  return `/${view}?${queryFor(queue, rest)}`;
}

/** @param {string} run */
export function runLink(run) {
  return `/run?${new URLSearchParams({ run })}`;
}

/**
 * `filter`, with these conditions in place of any of the same names.
 * @param {Filter} filter
 * @param {Filter} conditions
 * @returns {Filter}
 */
export function narrowed(filter, ...conditions) {
  return [...filter.filter(([name]) => conditions.every(([other]) => other !== name)), ...conditions];
}

/** @param {string} address */
export function navigate(address) {
  if (address !== location.pathname + location.search) history.pushState(null, '', address);
  redraw();
}

export function redraw() {
  dispatchEvent(new Event('popstate'));
}

/** Follows the console's own links without loading the page again. */
export function interceptLinks() {
  document.addEventListener('click', (event) => {
    const address = event.target instanceof Element && event.target.closest('a')?.getAttribute('href');
    if (!address || !address.startsWith('/') || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(address);
  });
}
