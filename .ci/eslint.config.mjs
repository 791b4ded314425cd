import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';

export default [
  js.configs.recommended,
  { ignores: ['console/assets/**'], languageOptions: { globals: globals.node } },
  { files: ['console/assets/**'], languageOptions: { globals: globals.browser } },
  ...typescript.configs.strict.map((config) => ({ ...config, files: ['**/*.ts'] })),
];
