"""What the tools' --help says, to hold the manual and the completions against."""
import re

from harness import BUILD, run


def help_of(tool, *command):
    return run(BUILD / "bin" / tool, *command, "--help").stdout


def options_of(tool, *command):
    """Each spelling of each option, from the lines that start with one."""
    heads = re.findall(r"^ {1,6}(-[\w-]+(?:, -[\w-]+)*)", help_of(tool, *command), re.M)
    return {option for head in heads for option in head.split(", ")}


def commands():
    return re.findall(r"^ ([a-z][a-z-]*)  ", help_of("hugepagectl"), re.M)
