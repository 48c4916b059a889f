// A textarea with line numbers, and marks beside the lines that have findings.

const text = document.getElementById("text");
const numbers = document.getElementById("line-numbers");
const [FEWEST_ROWS, MOST_ROWS] = [9, 26];
let marks = [];

export function drawEditor() {
  const count = text.value.split("\n").length;
  text.rows = Math.min(Math.max(count + 1, FEWEST_ROWS), MOST_ROWS);
  numbers.replaceChildren(Array.from({ length: count }, (_, index) => index + 1).join("\n"), ...marks);
}

/** `levels` maps a line's number to "error", "warning" or "note". */
export function markLines(levels) {
  marks = Object.entries(levels).map(([line, level]) => {
    const mark = Object.assign(document.createElement("i"), { className: level });
    mark.style.top = `calc(${line - 1} * var(--row))`;
    return mark;
  });
  drawEditor();
}

export function goToLine(line) {
  const lines = text.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  text.scrollTop = (line - 5) * parseFloat(getComputedStyle(text).lineHeight);
}

text.addEventListener("input", drawEditor);
text.addEventListener("scroll", () => (numbers.style.translate = `0 ${-text.scrollTop}px`));
