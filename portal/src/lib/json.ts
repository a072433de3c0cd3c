// Lays JSON out without parsing it. JSON.parse would round long numbers, reorder keys and drop repeated ones.

export interface Token {
  kind: "key" | "string" | "literal" | "plain";
  text: string;
}

const CLOSERS: Partial<Record<string, string>> = { "{": "}", "[": "]" };
// Deeper levels share an indent, so that the output grows no faster than the input.
const MAX_INDENT = 24;

function skipSpace(json: string, from: number): number {
  while (/\s/.test(json.charAt(from))) from++;
  return from;
}

function endOfString(json: string, start: number): number {
  let at = start + 1;
  while (at < json.length && json[at] !== '"') at += json[at] === "\\" ? 2 : 1;
  return at + 1;
}

/** The tokens of the indented text. They are made on demand, so showing the start of a large document is quick. */
export function* layOut(json: string): Generator<Token> {
  const literal = /[^\s,:[\]{}"]+/y;
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)))}`;

  for (let at = skipSpace(json, 0), end: number; at < json.length; at = skipSpace(json, end)) {
    const char = json.charAt(at);
    const closer = CLOSERS[char];
    end = at + 1;
    if (char === '"') {
      end = endOfString(json, at);
      yield { kind: json[skipSpace(json, end)] === ":" ? "key" : "string", text: json.slice(at, end) };
    } else if (closer && json[skipSpace(json, end)] === closer) {
      end = skipSpace(json, end) + 1;
      yield { kind: "plain", text: char + closer };
    } else if (closer) {
      depth++;
      yield { kind: "plain", text: char + newLine() };
    } else if (char === "}" || char === "]") {
      depth--;
      yield { kind: "plain", text: newLine() + char };
    } else if (char === "," || char === ":") {
      yield { kind: "plain", text: char === "," ? `,${newLine()}` : ": " };
    } else {
      literal.lastIndex = at;
      end = literal.test(json) ? literal.lastIndex : end;
      yield { kind: "literal", text: json.slice(at, end) };
    }
  }
}

/** The tokens that fit in so many characters, the last one cut if need be. */
export function beginning(json: string, characters: number): { tokens: Token[]; complete: boolean } {
  const tokens: Token[] = [];
  for (const token of layOut(json)) {
    tokens.push({ ...token, text: token.text.slice(0, characters) });
    characters -= token.text.length;
    if (characters < 0) return { tokens, complete: false };
  }
  return { tokens, complete: true };
}

export const indented = (json: string): string => Array.from(layOut(json), (token) => token.text).join("");

/** Why the text is not JSON, or null if it is. Pasting may bring a byte order mark or other blanks at its ends. */
export function syntaxError(json: string): string | null {
  try {
    JSON.parse(json.trim());
    return null;
  } catch (error) {
    return `This is not valid JSON: ${(error as Error).message}`;
  }
}
