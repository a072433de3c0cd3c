// An application chooses one colour. Text in it, and text on it, must be readable in both themes.

type Colour = number[]; // red, green and blue, from 0 to 255

const WHITE = [255, 255, 255];
const BLACK = [0, 0, 0];
// The surfaces of style.css with the least contrast to coloured text.
const LIGHT_SURFACE = [0xef, 0xf1, 0xf4];
const DARK_SURFACE = [0x22, 0x26, 0x2e];

// WCAG 2's relative luminance and contrast ratio.
function luminance(colour: Colour): number {
  const [red = 0, green = 0, blue = 0] = colour
    .map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(one: Colour, other: Colour): number {
  const ratio = (luminance(one) + 0.05) / (luminance(other) + 0.05);
  return Math.max(ratio, 1 / ratio);
}

function readableOn(surface: Colour, colour: Colour, towards: 0 | 255): Colour {
  while (contrast(colour, surface) < 4.6) colour = colour.map((value) => value + (towards - value) * 0.04);
  return colour;
}

/** Takes #rrggbb. */
export function setAccent(hex: string): void {
  const accent = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const colours = {
    accent,
    "on-accent": contrast(accent, WHITE) >= 4.5 ? WHITE : BLACK,
    "link-light": readableOn(LIGHT_SURFACE, accent, 0),
    "link-dark": readableOn(DARK_SURFACE, accent, 255),
  };
  for (const [name, colour] of Object.entries(colours))
    document.documentElement.style.setProperty(`--${name}`, `rgb(${colour.map(Math.round).join(" ")})`);
}
