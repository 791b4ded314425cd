// Node runs this before the runtime client. It sets up Backstop's hook, which notes a handler's errors in a file.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

const OPTION = `--require ${JSON.stringify(__filename)}`;

function install() {
  const options = process.env.NODE_OPTIONS ?? '';
  // This is a worker thread, which inherits the option after it has left the environment.
  if (!options.includes(OPTION)) return;
  // npx only starts the runtime client, so it passes the hook on. Nothing else does.
  if (/^np[mx](-cli\.js)?$/.test(path.basename(process.argv[1] ?? ''))) return;
  process.env.NODE_OPTIONS = options.replace(OPTION, '').trim();
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS;

  require('node:diagnostics_channel').channel('worker_threads').subscribe(replaceIfDeleted);
  require('./notes.cjs').install();
  require('./loading.cjs').install();
}

/** A new thread cannot start without this file, and the handler may have emptied the temporary folder. */
function replaceIfDeleted() {
  try {
    fs.mkdirSync(__dirname, { recursive: true, mode: 0o700 });
    fs.appendFileSync(__filename, '');
  } catch {
    // The thread reports it.
  }
}

try {
  install();
} catch {
  // The handler runs without it.
}
