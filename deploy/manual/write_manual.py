"""write_manual.py PREFIX [EMULATOR...]: adds the man page and completions to an installed tree."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from help_text import Command, Option, read_command

MAN_ENDING = r""".SH EXIT STATUS
0 done, 1 failed, 2 wrong usage or input.
With
.BR "probe \-\-fail\-above" ,
3 if the slowdown is above the limit, and 4 if that is undecided.
.SH FILES
.TP
.I /etc/cachex/cachex.yaml
The settings of cachex.service. Saving the file reloads it.
.TP
.I /etc/default/cachex
More flags for cachex.service, in ARGS.
.TP
.I /run/cachex/palette
Gives page colors the same numbers in every process.
.TP
.I /run/cachex/palette.best\-seen
The best that the sensors have seen on this VM, with which readings are compared.
.TP
.I /usr/share/cachex/
Grafana dashboards, Prometheus rules, a setup for the OpenTelemetry Collector, and the systemd
drop-ins for the policies.
.SH SEE ALSO
The manual, which begins at
.IR /usr/share/doc/cachex/README.md .
"""


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return "\n".join(rf"\&{line}" for line in escaped.splitlines())


def man_page(program: Command, version: str) -> str:
    def described(option: Option) -> str:
        name = rf"\fB{roff(', '.join(option.flags))}\fR \fI{roff(option.value)}\fR"
        return f".TP\n{name}\n{roff(option.description)}"

    day = time.strftime("%F", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    lines = [
        f'.TH CACHEX 1 {day} "{version}"',
        ".nh\n.ad l",
        ".SH NAME\ncachex \\- monitor of last-level cache contention in a cloud VM",
        f".SH SYNOPSIS\n{roff(program.usage)}",
        f".SH DESCRIPTION\n{roff(program.summary)}",
        ".SH OPTIONS\nEach command takes these too.",
        *map(described, program.options),
        ".SH COMMANDS",
    ]
    for command in program.subcommands:
        lines += [f'.SS "{roff(command.usage)}"', f"{roff(command.summary)}."]
        lines += [described(option) for option in command.options if option not in program.options]
        lines += [f".PP\n{roff(note)}" for note in command.notes]
    return "\n".join([*lines, MAN_ENDING])


def takes_path(option: Option) -> bool:
    return option.value in ("FILE", "DIR")


def bash(program: Command) -> str:
    def case(command: Command) -> list[str]:
        lines = []
        for option in command.options:
            if option.value and option.flags:
                words = shlex.quote(" ".join(option.choices))
                action = "return" if takes_path(option) else f"words={words}; compopt +o default"
                patterns = "|".join(f"{command.name}:{flag}" for flag in option.flags)
                lines.append(f"    {patterns}) {action} ;;")
        words = " ".join(
            [sub.name for sub in command.subcommands]
            + [flag for option in command.options for flag in option.flags]
        )
        only_flags = "[[ $word == -* ]] || return; " if command.name else ""
        return [*lines, f"    {command.name}:*) {only_flags}words={shlex.quote(words)} ;;"]

    cases = "\n".join(line for each in [program, *program.subcommands] for line in case(each))
    return f"""_cachex() {{
  local word=$2 flag=$3 command= words=
  ((COMP_CWORD < 2)) || command=${{COMP_WORDS[1]}}
  # Readline splits --flag=value at the sign.
  [[ $flag != = ]] || flag=${{COMP_WORDS[COMP_CWORD - 2]}}
  case $command:$flag in
{cases}
  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _cachex cachex
"""


def zsh(program: Command) -> str:
    def specifications(option: Option) -> list[str]:
        text = option.description.translate({ord(sign): f"\\{sign}" for sign in "\\[]:"})
        action = "_files" if takes_path(option) else f"({' '.join(option.choices)})"
        if not option.flags:
            return []
        sign, value = ("=", f":value:{action}") if option.value else ("", "")
        return [f"{flag}{sign}[{text}]{value}" for flag in option.flags]

    commands = shlex.join(f"{command.name}:{command.summary}" for command in program.subcommands)
    cases = "\n".join(
        f"  {command.name}) _arguments -S "
        + shlex.join(each for option in command.options for each in specifications(option))
        + " '*:argument:_files' ;;"
        for command in program.subcommands
    )
    return f"""#compdef cachex
if ((CURRENT == 2)); then
  local -a commands=({commands})
  _describe command commands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}
esac
"""


def fish(program: Command) -> str:
    lines = []
    for command in program.subcommands:
        lines.append(["-n", "__fish_use_subcommand", "-fa", command.name, "-d", command.summary])
        for option in (option for option in command.options if option.flags):
            words = ["-n", f"__fish_seen_subcommand_from {command.name}", "-d", option.description]
            for flag in option.flags:
                words += ["-l" if flag.startswith("--") else "-s", flag.lstrip("-")]
            if option.value:
                words += ["-r"] if takes_path(option) else ["-xa", " ".join(option.choices)]
            lines.append(words)
    return "".join(f"complete -c cachex {shlex.join(words)}\n" for words in lines)


def write_manual(binary: list[str], share: Path) -> None:
    program = read_command(binary)
    version = subprocess.check_output([*binary, "--version"], text=True).strip()
    for name, text in {
        "man/man1/cachex.1": man_page(program, version),
        "bash-completion/completions/cachex": bash(program),
        "zsh/site-functions/_cachex": zsh(program),
        "fish/vendor_completions.d/cachex.fish": fish(program),
    }.items():
        (share / name).parent.mkdir(parents=True, exist_ok=True)
        (share / name).write_text(text)


if __name__ == "__main__":
    write_manual([*sys.argv[2:], f"{sys.argv[1]}/bin/cachex"], Path(sys.argv[1]) / "share")
