"""The `gpushare` command."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from . import __version__, image


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="gpushare", description="Tools for the gpushare device plugin.")
    root.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = root.add_subparsers(dest="command", required=True)

    build = commands.add_parser(
        "image",
        help="build the plugin's image",
        description="Builds the plugin's image with pip and crane, without a daemon, and prints its name.",
    )
    target = build.add_mutually_exclusive_group(required=True)
    target.add_argument("--push", metavar="REPOSITORY", help="push it, for amd64 and arm64, to this repository")
    target.add_argument("--output", metavar="FILE", type=Path, help="write an archive for `ctr images import`")
    build.add_argument("--arch", choices=image.ARCHITECTURES, help="the archive's architecture (default: amd64)")
    build.add_argument("--registry", metavar="HOST", help="take the Python base image from this mirror")
    return root


def main(argv: list[str] | None = None) -> int:
    commands = parser()
    arguments = commands.parse_args(argv)
    if arguments.push and arguments.arch:
        commands.error("--arch goes with --output; --push builds every architecture")
    try:
        if arguments.push:
            image.push(arguments.push, arguments.registry)
        else:
            image.write_archive(arguments.output, arguments.arch or "amd64", arguments.registry)
    except image.BuildError as error:
        print(f"gpushare: {error}", file=sys.stderr)
        return 1
    print(image.name(arguments.push))
    return 0
