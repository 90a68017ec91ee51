// The shell commands that repeat a job.
import { state } from "../core/state.js";
import { asText } from "./sending.js";
import { valuesOfJob } from "./subjects.js";

const quoted = (text) => (/^[\w@=:./+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** curl reads commas and semicolons in a file's name as its own syntax, unless the name is in double quotes. */
const fileOption = (field, name) =>
  `-F ${quoted(`${field}=@${/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`}`)}`;

/** They submit the job, wait for its end, print it with its metrics, and save the result only once it is whole. */
export function curlFor(job) {
  const curl = `curl -sS${state.setup.needs_key ? ' -H "Authorization: Bearer $RESTORA_API_KEY"' : ""}`;
  const files = Object.entries(job.files).flatMap(([field, list]) => list.map(({ name }) => fileOption(field, name)));
  // A job that came through the API may have options in its steps for which the page has no control.
  const values = Object.entries({ ...valuesOfJob(job), steps: job.fields.steps }).filter(
    ([, value]) => (value ?? null) !== null && !value.isFile,
  );
  const options = values.map(([name, value]) => `--form-string ${quoted(`${name}=${asText(value)}`)}`);
  const submit = [
    `job=$(${curl} --fail-with-body "$api/v1/${job.task}"`,
    ...files,
    ...options,
    "-o /dev/stderr -w '%header{location}')",
  ];
  const [partial, saved] = [`./${job.result_name}.part`, `./${job.result_name}`].map(quoted);
  const steps = [
    submit.join(" \\\n  "),
    `${curl} --fail "$api$job/events" -o /dev/null`,
    `${curl} --fail-with-body "$api$job"`,
    `${curl} --fail "$api$job/result" -o ${partial}`,
    `mv ${partial} ${saved}`,
  ];
  return `api=${quoted(new URL(".", location.href).href.replace(/\/$/, ""))}\n${steps.join(" &&\n")}`;
}
