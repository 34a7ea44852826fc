"""Print a script that completes commands, flags and target names. In ~/.bashrc: eval "$(buildpy completion bash)"."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="the shell to write it for")


def main(args: Namespace) -> int:
    from buildpy.writers import templates

    print(templates.render(f"completion/{args.shell}.j2"), end="")
    return 0
