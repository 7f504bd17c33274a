"""Reads the commands and their options from the program's own --help."""

import re
import subprocess
from dataclasses import dataclass

# CLI11 begins each description in this column, on the next line if the name reaches it.
COLUMN = 30


@dataclass
class Option:
    flags: list[str]
    """Empty for a positional argument."""
    value: str
    """What it takes, such as FILE. Empty for a switch."""
    choices: list[str]
    description: str


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    options: list[Option]
    notes: list[str]
    subcommands: list["Command"]


def entries(section: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    for line in section.splitlines()[1:]:
        if line[:COLUMN].isspace():
            found[-1] = (found[-1][0], f"{found[-1][1]} {line.strip()}".strip())
        elif line[COLUMN - 1 : COLUMN] == " " and not fills_its_line(section, line):
            found.append((line[:COLUMN].strip(), line[COLUMN:]))
        else:
            found.append((line.strip(), ""))
    return found


def fills_its_line(section: str, line: str) -> bool:
    """A long name may happen to have a space just before the column."""
    return line[COLUMN - 2] != " " and f"{line}\n{' ' * COLUMN}" in section


def option(heading: str, description: str) -> Option:
    heading = re.sub(r" (REQUIRED|Needs:|Excludes:).*| \.\.\.", "", heading)
    names, _, takes = heading.partition(" ")
    value, _, default = takes.partition("=")
    listed = re.search(r"\{(.*)\}", value)
    choices = listed[1].split(",") if listed else []
    flags = names.split(",") if names.startswith("-") else []
    return Option(
        flags,
        "|".join(choices) or value or ("" if flags else names.upper()),
        choices,
        f"{description} (default {default})" if default else description,
    )


def read_command(program: list[str], *words: str) -> Command:
    text = subprocess.run([*program, *words, "--help"], capture_output=True, text=True, check=True)
    head, *sections = text.stdout.strip().split("\n\n")
    summary, _, usage = head.partition("\nUsage: ")
    command = Command(" ".join(words), summary, usage, [], [], [])
    for section in (section.strip("\n") for section in sections):
        if section.startswith(("Options:", "Positionals:")):
            command.options += [option(*entry) for entry in entries(section)]
        elif section.startswith("Subcommands:"):
            command.subcommands = [read_command(program, name) for name, _ in entries(section)]
        elif section:
            command.notes.append(section)
    return command
