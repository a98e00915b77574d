/** Undefined for text that is not JSON, which any schema then refuses. */
export function parseJson(text: string | null): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** Writes as escapes the characters that JSON leaves alone and a terminal obeys. In double quotes, the value is the same. */
export function escapeForTerminal(json: string): string {
  return json.replaceAll(
    /[\u007F-\u009F\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
