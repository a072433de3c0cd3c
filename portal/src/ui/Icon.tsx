import type { JSX } from "preact";

// Strokes on a grid of 16 by 16.
const PATHS = {
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  clock: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  warning: "M8 2.5L1.8 13.5h12.4zM8 6.5v3M8 11.5v.01",
  info: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 7.5V11M8 5.2v.01",
  minus: "M4 8h8",
  plus: "M8 3.5v9M3.5 8h9",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  back: "M10 3.5L5.5 8l4.5 4.5",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5l3 3",
  send: "M14 2L2 7l5 2 2 5zM14 2L7 9",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  lock: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 015 0v2.5",
};
export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }): JSX.Element => (
  <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
