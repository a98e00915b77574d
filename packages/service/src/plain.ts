import { stripVTControlCharacters } from 'node:util';

/** One line that cannot move the cursor, recolour the terminal or reverse the text around it. */
export function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/[\t\n\r]/g, ' ')
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, '\uFFFD');
}
