"""Reference solutions to the generated tasks, by step name. The package itself holds none."""

from shlex import quote

SOLUTIONS = {
    "filter-lines": "grep -w {level} {source} > {matches}",
    "count-lines": "wc -l {matches} > {count}",
    "last-line": "tail -n 1 {matches} > {last}",
    "compress-file": "gzip -c {matches} > {archive}",
    "drop-header": "tail -n +2 {source} > {rows}",
    "extract-column": "awk -F, '{{print $(NF-1)}}' {rows} > {column}",
    "unique-lines": "sort -u {column} > {distinct}",
    "sum-column": "awk -F, '{{s += $NF}} END {{print s}}' {rows} > {total}",
    "copy-file": "cp {source} {backup}",
    "replace-text": "sed -i s/{old}/{new}/g {source}",
    "append-line": "echo {setting} >> {source}",
    "delete-lines": "sed -i /{stale}/d {source}",
    "create-branch": "git checkout -b {branch}",
    "stage-file": "git add -f {source}",
    "commit-changes": "git commit -m {message}",
    "tag-commit": "git tag {tag}",
    "create-folder": "mkdir {folder}",
    "move-files": "find . -name '*.{wanted}' -not -path './{folder}/*' -exec mv {{}} {folder} ';'",
    "delete-files": "find . -name '*.{junk}' -delete",
    "pack-folder": "tar -cf {archive} {folder}",
    "make-executable": "chmod +x {script}",
    "remove-job": "sed -i /{retired}/d {source}",
    "add-job": "echo '0 {hour} * * * {name}' >> {source}",
    "count-jobs": "wc -l < {source} > {count}",
    "join-files": "awk 1 {first} {second} > {joined}",
    "sort-lines": "sort {joined} > {ordered}",
    "first-lines": "head -n {number} {ordered} > {top}",
    "upper-case": "tr a-z A-Z < {top} > {upper}",
}


def solution(task, step_name):
    values = {name: quote(value) for name, value in task.metadata["values"].items()}
    return SOLUTIONS[step_name].format(**values)
