// Finds what a tool call could write, and where, however its arguments carry the text.

export interface Written {
  text: string;
  /** What the call says that the file has already. */
  old: string;
  /** In the order that the call names them. */
  targets: { path: string; isReplaced: boolean }[];
}

type Argument = { field: string; value: string; siblings: string[] };

const OLD_FIELD = /^(?:old|search|find|original|before)/i;
const SEARCH_FIELD = /^(?:pattern|query|regex|q)$/i;
const SHELL_FIELD = /^(?:command|cmd|script)s?$/i;
const PATH_FIELD = /path$|^file(?:_?name)?$/i;
const CONTENT_FIELD = /^(?:contents?|file_?text)$/i;
const SEARCH_COMMAND =
  /(?:^|[;&|(]|\b(?:git|xargs|if|-exec) )[ \t!]{0,8}(?:[ef]?grep|rg|ag|ack|findstr|Select-String) (?:'[^'\n]*'|"[^"\n]*"|[^'"\n;&|])*/gm;
const REDIRECTION = /(?:(>>|\btee -a )|>|\btee )[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|([^\s;&|<>()]+))/g;
const PATCH = /^(?:@@|\*\*\* Begin Patch)/m;
const PATCHED_FILE = /^\*\*\* (?:(Update)|Add) File: (.+)/gm;

/** Leaves out what the call only searches for. */
export function writtenBy(input: unknown): Written {
  const written: Written = { text: "", old: "", targets: [] };
  for (const { field, value, siblings } of stringsIn(input, "", [])) {
    if (OLD_FIELD.test(field)) written.old += `${value}\n`;
    else if (PATH_FIELD.test(field)) {
      written.targets.push({ path: value, isReplaced: siblings.some((name) => CONTENT_FIELD.test(name)) });
    } else if (SHELL_FIELD.test(field)) {
      written.targets.push(...targetsIn(value, REDIRECTION));
      const command = value.replace(SEARCH_COMMAND, "");
      // A heredoc's lines stand as they are, while what `echo` prints is between quotes.
      written.text += `${command}\n${command.replace(/['"]/g, "\n")}\n`;
    } else if (PATCH.test(value) && !CONTENT_FIELD.test(field)) {
      written.targets.push(...targetsIn(value, PATCHED_FILE));
      written.text += `${value.replace(/^[- ].*/gm, "")}\n`;
    } else if (!SEARCH_FIELD.test(field) || value.includes("\n")) written.text += `${value}\n`;
  }
  return written;
}

/** The pattern's first group matches where the file is only added to, and one of the others is the path. */
function targetsIn(text: string, pattern: RegExp): Written["targets"] {
  return [...text.matchAll(pattern)].map(([, adds, ...paths]) => ({ path: paths.join(""), isReplaced: !adds }));
}

function stringsIn(value: unknown, field: string, siblings: string[]): Argument[] {
  if (typeof value === "string") return [{ field, value, siblings }];
  if (!value || typeof value !== "object") return [];
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) {
    return [{ field, value: value.join(SHELL_FIELD.test(field) ? " " : "\n"), siblings }];
  }
  const names = Object.keys(value);
  return Object.entries(value).flatMap(([name, each]) => stringsIn(each, name, names));
}
