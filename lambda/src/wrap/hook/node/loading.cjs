// Adds the probes to modules as Node loads them. No file changes, and a handler that reads one gets what is on disk.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const { pathToFileURL } = require('node:url');
const { withProbes } = require('./probes.cjs');

const SOURCE_FILE = /\.[cm]?js$/;

exports.install = () => {
  watchReading();
  joinLoaderThread();
};

/**
 * @param {string | Buffer} content
 * @param {Function} reader
 */
function probed(content, reader) {
  const changed = withProbes(content);
  return changed !== content && isCalledByLoader(reader) ? changed : content;
}

/** @param {Function} reader */
function isCalledByLoader(reader) {
  const trace = { stack: '' };
  Error.captureStackTrace(trace, reader);
  const callers = String(trace.stack).split('\n').slice(1);
  return callers.find((frame) => !frame.includes(__filename))?.includes('node:internal/modules/');
}

/** @param {unknown} file */
const isSource = (file) => (typeof file === 'string' || file instanceof URL) && SOURCE_FILE.test(String(file));

/** Node's loaders read modules with these two functions, depending on its version and the kind of module. */
function watchReading() {
  /** @type {{readFileSync: Function, promises: {readFile: Function}}} */
  const readers = fs;
  const [readNow, readLater] = [readers.readFileSync, readers.promises.readFile];

  /** @param {unknown[]} args */
  readers.readFileSync = function readFileSync(...args) {
    let content;
    // An error gets room for this frame, and then loses it, so that its stack is what it would have been.
    const limit = Error.stackTraceLimit;
    try {
      Reflect.set(Error, 'stackTraceLimit', limit + 1);
      content = readNow.apply(this, args);
    } catch (error) {
      throw withoutOurFrame(error);
    } finally {
      Reflect.set(Error, 'stackTraceLimit', limit);
    }
    return isSource(args[0]) ? probed(content, readFileSync) : content;
  };

  /** @param {Promise<Buffer>} reading */
  const probedLater = async (reading) => probed(await reading, probed);
  /** @param {unknown[]} args */
  readers.promises.readFile = function readFile(...args) {
    const reading = readLater.apply(this, args);
    return args[0] instanceof URL && isSource(args[0]) ? probedLater(reading) : reading;
  };
}

/** @param {unknown} error */
function withoutOurFrame(error) {
  if (error instanceof Error && typeof error.stack === 'string') {
    const frames = error.stack.split('\n');
    error.stack = frames.filter((frame) => !frame.includes(__filename)).join('\n');
  }
  return error;
}

/** Tracing layers move the loading of ES modules to a thread. It is slow to start, so we only join theirs. */
function joinLoaderThread() {
  /** @type {{register: Function}} */
  const modules = Module;
  const { register } = modules;
  if (!register) return;
  let joined = false;
  const join = () => {
    if (!joined && fs.existsSync(__filename)) register(pathToFileURL(__filename));
    joined = true;
  };
  modules.register = (/** @type {unknown[]} */ ...args) => {
    join();
    return register(...args);
  };
  if (/--(experimental-)?loader\b/.test([process.env.NODE_OPTIONS, ...process.execArgv].join(' '))) join();
}

/**
 * The hook that runs on that thread.
 * @type {import('node:module').LoadHook}
 */
exports.load = async (url, context, next) => {
  const loaded = await next(url, context);
  const { format, source } = loaded;
  const isText = typeof source === 'string' || Buffer.isBuffer(source);
  return format === 'module' && isText ? { ...loaded, source: withProbes(source) } : loaded;
};
