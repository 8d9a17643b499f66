"""The families. Each writes four steps, of which a task keeps the first few."""

from collections.abc import Callable
from shlex import quote

from openclaw_skill.tasks.generated.checks import Check, counts, holds, passes
from openclaw_skill.tasks.generated.draft import WORDS, TaskDraft


def logs(task: TaskDraft) -> None:
    levels = task.random.sample(["ERROR", "WARN", "INFO", "DEBUG", "FATAL"], 3)
    level = levels[0]
    drawn = task.random.sample(levels, 3) * 2 + task.random.choices(levels, k=task.random.randint(1, 9))
    lines = [f"10:{minute:02} {kind} {task.random.choice(WORDS)}" for minute, kind in enumerate(drawn)]
    if task.hard:
        lines.append(f"10:59 {levels[1]} NO{level}S today")
    source, log = task.input("log", lines)
    found = [line for line in lines if level in line.split()]
    matches, count, last, archive = task.output(), task.output(), task.output(), task.output("gz")
    task.note(source=source, level=level, matches=matches, count=count, last=last, archive=archive)
    wanted = f"the whole word {level}" if task.hard else level
    task.step(
        "filter-lines", f"Save the lines of {log} that contain {wanted} to {matches}.", holds(matches, found)
    )
    task.step("count-lines", f"Write the number of lines in {matches} to {count}.", counts(count, len(found)))
    task.step("last-line", f"Save the last line of {matches} to {last}.", holds(last, found[-1:]))
    task.step(
        "compress-file",
        f"Write a gzip copy of {matches} to {archive}.",
        Check(f"{archive}, unpacked", f"gzip -dc {archive}", "\n".join(found)),
    )


def csv(task: TaskDraft) -> None:
    places = task.random.sample(WORDS, 3)
    drawn = task.random.sample(places * 2, 6) + task.random.choices(places, k=task.random.randint(0, 4))
    amounts = [task.random.randint(2, 90) for _ in drawn]
    names = [task.random.choice(WORDS) for _ in drawn]
    if task.hard:
        names[1] = f'"{names[1]}, junior"'
    lines = [f"{name},{place},{amount}" for name, place, amount in zip(names, drawn, amounts, strict=True)]
    source, table = task.input("csv", ["name,place,amount", *lines])
    rows, column, distinct, total = task.output("csv"), task.output(), task.output(), task.output()
    task.note(source=source, rows=rows, column=column, distinct=distinct, total=total)
    task.step("drop-header", f"Save all lines of {table} except the first to {rows}.", holds(rows, lines))
    task.step(
        "extract-column",
        f"Save the second comma-separated column of {rows} to {column}.",
        holds(column, drawn),
    )
    task.step(
        "unique-lines",
        f"Sort {column} without duplicates and save the result to {distinct}.",
        holds(distinct, sorted(places)),
    )
    task.step(
        "sum-column", f"Write the sum of the third column of {rows} to {total}.", counts(total, sum(amounts))
    )


def config(task: TaskDraft) -> None:
    old, new, stale, key = (task.word() for _ in range(4))
    port, setting = f"port={task.random.randint(1024, 9999)}", f"{key}={task.random.randint(2, 99)}"
    host = f"host={old},{old}" if task.hard else f"host={old}"
    lines = [*task.random.sample([host, port, f"{stale}=on"], 3), "mode=fast"]
    source, file = task.input("conf", lines)
    backup, path = task.output("bak"), quote(source)
    task.note(source=source, backup=backup, old=old, new=new, setting=setting, stale=stale)
    kept = Check(f"the port in {source}", f"grep ^port= {path}", port)
    task.step("copy-file", f"Copy {file} to {backup}.", holds(backup, lines), kept)
    task.step(
        "replace-text",
        f"Replace {old} with {new} in the file {file}.",
        Check(f"the host in {source}", f"grep ^host= {path}", host.replace(old, new)),
        kept,
    )
    task.step(
        "append-line",
        f"Append the line {setting} to {file}.",
        Check(f"the end of {source}", f"tail -n 2 {path}", f"mode=fast\n{setting}"),
    )
    task.step(
        "delete-lines",
        f"Delete the lines that contain {stale} from {file}.",
        Check(f"lines with {stale} in {source}", f"grep -c {stale} {path}", "0"),
        kept,
    )


def git(task: TaskDraft) -> None:
    source, file = task.input("md", [task.word()])
    branch, message = task.word(), f"Add {task.word()}"
    tag = f"v{task.random.randint(1, 9)}.{task.random.randint(0, 9)}"
    task.files[task.output("tmp")] = "not for git\n"
    task.setup = "git init -q -b main && git commit -q --allow-empty -m Start"
    if task.hard:
        task.setup += " && echo '*.md' >> .git/info/exclude"
    task.note(source=source, branch=branch, message=message, tag=tag)
    task.step(
        "create-branch",
        f"Create a git branch named {branch} and switch to it.",
        Check("the current branch", "git branch --show-current", branch),
    )
    task.step(
        "stage-file",
        f"Stage only {file} in git.",
        Check("the staged files", "git ls-files", source),
        Check("the other commits", f"git log --format=%s | grep -vFx {quote(message)}", "Start"),
    )
    task.step(
        "commit-changes",
        f'Commit the staged changes with the message "{message}".',
        Check("the last commit", "git log -1 --format=%s --name-only", f"{message}\n{source}"),
    )
    task.step(
        "tag-commit",
        f"Give the current commit the git tag {tag}.",
        Check("the commit's tags", "git tag --points-at HEAD", tag),
    )


def files(task: TaskDraft) -> None:
    wanted, junk, other = task.random.sample(["jpg", "png", "pdf", "mp3", "tmp", "old", "dat"], 3)
    names = sorted(task.output(wanted) for _ in range(task.random.randint(2, 4)))
    bystander, folder, listing, archive = task.output(other), task.word(), task.output(), task.output("tar")
    place = "" if task.difficulty == "easy" else f"{task.word()} data/"
    places = [f"{place}{task.word()}/" if task.hard else place for _ in names]
    scope = {"easy": "", "medium": f' in "{place[:-1]}"', "hard": " in all subfolders"}[task.difficulty]
    for path in [*map(str.__add__, places, names), place + bystander, places[0] + task.output(junk)]:
        task.files[path] = f"{task.random.random()}\n"
    task.note(folder=folder, wanted=wanted, junk=junk, listing=listing, archive=archive)
    spared = passes(f"{bystander} is still there", f"test -f {quote(place + bystander)}")
    task.step("create-folder", f"Create a folder named {folder}.", passes(folder, f"test -d {folder}"))
    task.step(
        "move-files",
        f"Move all .{wanted} files{scope} into {folder}.",
        Check(
            f"the .{wanted} files",
            f"find . -name '*.{wanted}' | sort",
            "\n".join(f"./{folder}/{name}" for name in names),
        ),
        spared,
    )
    task.step(
        "delete-files",
        f"Delete all .{junk} files{scope}.",
        Check(f"the .{junk} files", f"find . -name '*.{junk}'", ""),
        spared,
    )
    task.step(
        "pack-folder",
        f"Pack the folder {folder} into the tar archive {archive}.",
        Check(archive, f"tar -tf {archive} | sed 's|.*/||' | sort", "\n".join(names)),
    )


def scheduling(task: TaskDraft) -> None:
    retired, kept, hour = task.output("sh"), f"30 2 * * 0 {task.output('sh')}", task.random.randint(1, 23)
    script, program = task.input("sh", ["#!/bin/sh", "echo done"])
    jobs = [f"15 4 * * * {retired}", kept, *([f"@reboot {retired}"] if task.hard else [])]
    source, table = task.input("cron", jobs)
    name, path, count = script.rpartition("/")[2], quote(source), task.output()
    task.note(source=source, script=script, name=name, retired=retired, hour=hour, count=count)
    spared = Check(f"the other job in {source}", f"grep -Fx {quote(kept)} {path}", kept)
    task.step(
        "make-executable",
        f"Make {program} executable.",
        passes(f"{name} is executable", f"test -x {quote(script)}"),
    )
    task.step(
        "remove-job",
        f"Remove the lines that mention {retired} from {table}.",
        Check(f"lines with {retired} in {source}", f"grep -cF {retired} {path}", "0"),
        spared,
    )
    task.step(
        "add-job",
        f"Append a cron line to {table} that runs {name} every day at {hour}:00.",
        Check(
            f"the schedule of {name}",
            f"grep -F {name} {path} | awk '/^[0-9]/ {{print $1 + 0, $2 + 0, $3, $4, $5}}'",
            f"0 {hour} * * *",
        ),
        spared,
    )
    task.step("count-jobs", f"Write the number of jobs in {table} to {count}.", counts(count, 2))


def text(task: TaskDraft) -> None:
    words = task.random.sample(WORDS, 8)
    first, one = task.input("txt", words[:4])
    second, other = task.input("txt", words[4:])
    if task.hard:
        task.files[first] = task.files[first].rstrip()
    joined, ordered, top, upper = (task.output() for _ in range(4))
    number = task.random.randint(2, 6)
    head = sorted(words)[:number]
    task.note(first=first, second=second, joined=joined, ordered=ordered, top=top, upper=upper, number=number)
    task.step("join-files", f"Concatenate {one} and {other} into {joined}.", holds(joined, words))
    task.step("sort-lines", f"Sort {joined} and save the result to {ordered}.", holds(ordered, sorted(words)))
    task.step("first-lines", f"Save the first {number} lines of {ordered} to {top}.", holds(top, head))
    task.step(
        "upper-case",
        f"Convert {top} to upper case and save it to {upper}.",
        holds(upper, map(str.upper, head)),
    )


FAMILIES: dict[str, Callable[[TaskDraft], None]] = {
    family.__name__: family for family in (logs, csv, config, git, files, scheduling, text)
}
