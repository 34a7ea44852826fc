"""Print a script that completes commands, flags and target names. In ~/.bashrc: eval "$(buildpy completion bash)"."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="the shell to write it for")


def main(args: Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["buildpy"], shell=args.shell))
    return 0
