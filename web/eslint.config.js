import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const asText = "Text from a target must stay text.";

export default defineConfig(
  js.configs.recommended,
  { files: ["*.js"], languageOptions: { globals: { process: "readonly", URL: "readonly" } } },
  { files: ["tests/**/*.ts"], extends: [ts.configs.recommended] },
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [ts.configs.strictTypeChecked, hooks.configs["recommended-latest"]],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "no-restricted-syntax": [
        "error",
        { selector: "JSXIdentifier[name='dangerouslySetInnerHTML']", message: asText },
        { selector: "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]", message: asText },
        { selector: "CallExpression[callee.property.name='html']", message: asText },
      ],
    },
  },
);
