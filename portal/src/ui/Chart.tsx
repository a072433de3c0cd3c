import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { clock, day, dayAndClock } from "../lib/format";

export interface Series {
  name: string;
  tone: "good" | "bad" | "accent";
  values: (number | null)[]; // null where nothing was measured
}

interface Props {
  label: string;
  times: string[]; // the start of each step
  series: Series[];
  kind: "bars" | "line";
  format: (value: number) => string;
  least: number; // the lowest top of the scale
}

const HEIGHT = 150;
const [TOP, BOTTOM, LEFT] = [8, 22, 48];

/** The next of 1, 2, 4, 6, 10, 20 and so on, whose halves are round too. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6].find((step) => step * power >= value) ?? 10);
}

/** Stacked bars or lines over time. The pointer and the arrow keys choose a step, whose values the legend shows. */
export function Chart({ label, times, series, kind, format, least }: Props): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [chosen, setChosen] = useState<number | null>(null);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);

  const stacked = (index: number, count: number): number =>
    series.slice(0, count).reduce((sum, { values }) => sum + (values[index] ?? 0), 0);
  const top = roundUp(Math.max(least, ...times.map((_, index) => stacked(index, series.length))));
  const step = Math.max(width - LEFT, 1) / times.length;
  const x = (index: number): number => LEFT + (index + 0.5) * step;
  const y = (value: number): number => HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM);
  const choose = (index: number): void => setChosen(Math.max(0, Math.min(times.length - 1, index)));
  const showsDays = Date.parse(times.at(-1) ?? "") - Date.parse(times[0] ?? "") > 2 * 86400_000;
  const labelEvery = Math.ceil(110 / step);
  const chosenTime = chosen === null ? undefined : times[chosen];

  const bars = ({ values }: Series, level: number): string =>
    values
      .map((value, index) =>
        value
          ? `M${x(index) - step * 0.36} ${y(stacked(index, level))}h${step * 0.72}` +
            `v${Math.min(y(value) - y(0), -1)}h${-step * 0.72}z`
          : "",
      )
      .join("");
  // "h0" gives a lone value a round dot.
  const line = ({ values }: Series): string =>
    values
      .map((value, index) =>
        value === null ? "" : `${typeof values[index - 1] === "number" ? "L" : "M"}${x(index)} ${y(value)}h0`,
      )
      .join("");

  return (
    <div class="chart" ref={box}>
      <div class="legend" aria-live="polite">
        {series.map(({ name, tone, values }) => {
          const value = chosen === null ? undefined : values[chosen];
          return (
            <span key={name}>
              <i class={`dot ${tone}`} />
              {name} {value !== undefined && <b>{value === null ? "–" : format(value)}</b>}
            </span>
          );
        })}
        {chosenTime && <span class="push">{dayAndClock(chosenTime)}</span>}
      </div>
      <svg
        height={HEIGHT}
        role="img"
        aria-label={`${label}. The arrow keys read its values.`}
        tabindex={0}
        onPointerMove={(event) => choose(Math.floor((event.offsetX - LEFT) / step))}
        onPointerLeave={() => setChosen(null)}
        onBlur={() => setChosen(null)}
        onKeyDown={(event) => {
          const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
          if (move) choose(chosen === null ? times.length : chosen + move);
        }}>
        {width > 0 && (
          <>
            {chosen !== null && (
              <rect class="chosen" x={x(chosen) - step / 2} y={TOP} width={step} height={y(0) - TOP} />
            )}
            {[0, top / 2, top].map((value) => (
              <g key={value}>
                <path class="grid" d={`M${LEFT} ${y(value)}H${width}`} />
                <text x={LEFT - 8} y={y(value) + 4} text-anchor="end">
                  {format(value)}
                </text>
              </g>
            ))}
            {times.map(
              (time, index) =>
                index % labelEvery === 0 &&
                x(index) < width - 30 && (
                  <text key={time} x={x(index)} y={HEIGHT - 4} text-anchor="middle">
                    {(showsDays ? day : clock)(time)}
                  </text>
                ),
            )}
            {series.map((one, level) => (
              <path key={one.name} class={`${kind} ${one.tone}`} d={kind === "bars" ? bars(one, level) : line(one)} />
            ))}
          </>
        )}
      </svg>
    </div>
  );
}
