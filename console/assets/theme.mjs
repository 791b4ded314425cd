// Light or dark: the system's choice, until the user makes another.

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
}

export function toggleTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (localStorage.getItem('theme') ?? system) === 'dark' ? 'light' : 'dark';
  if (next === system) localStorage.removeItem('theme');
  else localStorage.setItem('theme', next);
  restoreTheme();
}
