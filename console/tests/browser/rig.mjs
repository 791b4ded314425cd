// A real console on embedded queues, and a real browser to use it with.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';

/** Generous, because it costs time only when a test fails. */
const PATIENCE_MS = 300_000;
const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];

/** @param {string} name */
function required(name) {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set; run scripts/test-console`);
  return value;
}

export class Rig {
  folder = mkdtempSync(join(tmpdir(), 'backstop-console-'));
  env = {
    PATH: dirname(required('CONSOLE_TEST_BINARY')) + delimiter + process.env.PATH,
    XDG_STATE_HOME: this.folder,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  /** @type {string[]} What the browser has complained of: scripts that threw, and breaches of the page's policy. */
  complaints = [];
  /** @type {(() => Promise<unknown>)[]} */
  #cleanUps = [];

  /**
   * @param {string} name
   * @param {string} text
   */
  write(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  /**
   * Runs a line in a shell, as a user who pasted it would.
   * @param {string} line
   */
  shell(line) {
    return execFileSync('sh', ['-c', line], {
      cwd: this.folder,
      env: this.env,
      encoding: 'utf8',
      stdio: 'pipe',
      maxBuffer: 2 ** 28,
    });
  }

  /** @param {string} line */
  json(line) {
    return JSON.parse(this.shell(`${line} --json`));
  }

  /**
   * Starts a console, and returns the address that it prints.
   * @param {string[]} words
   */
  async console(...words) {
    const options = { cwd: this.folder, env: this.env };
    const child = spawn('backstop', ['console', '--no-open', ...words], {
      ...options,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const exit = once(child, 'exit');
    this.#cleanUps.push(() => (child.kill(), exit));
    for await (const line of createInterface(child.stdout)) return line;
    throw new Error('the console printed no address');
  }

  async page() {
    const browser = await chromium.launch({ executablePath: required('CONSOLE_TEST_CHROMIUM'), args: OFFLINE });
    this.#cleanUps.push(() => browser.close());
    const page = await browser.newPage({ viewport: { width: 1360, height: 860 }, reducedMotion: 'reduce' });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on('pageerror', (error) => this.complaints.push(String(error)));
    page.on('console', (message) => {
      const isRefusedRequest = message.text().startsWith('Failed to load resource');
      if (message.type() === 'error' && !isRefusedRequest) this.complaints.push(message.text());
    });
    return page;
  }

  async close() {
    for (const cleanUp of this.#cleanUps.reverse()) await cleanUp();
    rmSync(this.folder, { recursive: true });
  }
}

/**
 * Saves the view in light and dark, if CONSOLE_TEST_SCREENSHOTS names a folder.
 * @param {import('playwright-core').Page} page
 * @param {string} name
 */
export async function photograph(page, name) {
  const folder = process.env.CONSOLE_TEST_SCREENSHOTS;
  if (!folder) return;
  await page.mouse.move(0, 0);
  for (const colorScheme of /** @type {const} */ (['dark', 'light'])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`) });
  }
}
