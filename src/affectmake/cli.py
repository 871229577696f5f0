"""The command line. Each command imports only what it needs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from affectmake import __version__
from affectmake.errors import UserError, one_message

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    args = _parser().parse_args(words[:split])
    args.snakemake = words[split + 1 :]
    try:
        with one_message():
            args.command(args)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from what is finished.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="affectmake",
        description="From raw video to features to evaluated models, rerunning only what changed.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    corpus = "a manifest, or a folder with utterances.csv or in the MMSA layout"

    demo = commands.add_parser("demo", help="build a toy corpus and run the whole pipeline on it")
    demo.add_argument("dir", nargs="?", type=Path, default=Path("affectmake-demo"), metavar="DIR")
    demo.set_defaults(command=_demo)

    check = commands.add_parser("check", help="read and validate a corpus; loads no model")
    check.add_argument("corpus", type=Path, metavar="CORPUS", help=corpus)
    check.add_argument("-o", "--out", type=Path, help="write the table to OUT/utterances.csv")
    check.set_defaults(command=_check)

    run = commands.add_parser(
        "run",
        help="extract features, train and evaluate",
        epilog="Arguments after `--` go to Snakemake, as in `-- --cores 4`.",
    )
    add = run.add_argument
    add("corpus", type=Path, metavar="CORPUS", help=corpus)
    add("-o", "--out", type=Path, required=True, help="the folder for the results")
    add("--preset", metavar="NAME", help="a named set of settings")
    add("--config", type=Path, metavar="FILE", help="a YAML file of settings")
    add(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; VALUE is YAML"
    )
    add("--features", metavar="A,B,C", help="the features to extract")
    add("--until", choices=["features", "metrics"], help="`features` stops before training")
    add("-n", "--dry-run", action="store_true", help="say what would run and why, and stop")
    add("--profile", metavar="NAME", help="a Snakemake profile")
    run.set_defaults(command=_run)
    return parser


def _check(args: argparse.Namespace) -> None:
    from affectmake.pipeline.check import check

    check(args.corpus, args.out)


def _run(args: argparse.Namespace) -> None:
    from affectmake.engine import launch
    from affectmake.layers import parse_assignment, read_layer
    from affectmake.settings import load_setup

    if not args.corpus.exists():
        raise UserError(f"the corpus {args.corpus} does not exist")
    options = {key: getattr(args, key) for key in ("corpus", "out", "preset", "features", "until")}
    layers = [
        read_layer(args.config) if args.config else {},
        *map(parse_assignment, args.set),
        {key: value for key, value in options.items() if value is not None},
    ]
    setup = load_setup(layers)
    if args.dry_run and not args.snakemake:
        from affectmake.pipeline.run import Run

        Run(setup, cores=1, for_real=False).preview()
    else:
        launch(setup, [*args.snakemake, *(["--dry-run"] * args.dry_run)], args.profile)


def _demo(args: argparse.Namespace) -> None:
    from affectmake.demo import NOTICE, build_corpus
    from affectmake.engine import launch
    from affectmake.settings import load_setup

    print(NOTICE, flush=True)
    corpus = build_corpus(args.dir)
    setup = load_setup([{"corpus": corpus, "out": args.dir, "preset": "demo"}])
    launch(setup, args.snakemake)
    print(NOTICE)
    print(f"Edit a row of {corpus / 'utterances.csv'} and run this again, to see what is redone.")
