"""Find the objects that sentences describe in a scan of your own.

Answers are in the file's own frame and unit. For an RGB-D capture they are in the world's frame, in metres.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcln_sparse.cli.options import add_device_options, positive_int
from mcln_sparse.defaults import PAGE_CANDIDATES
from mcln_sparse.errors import UserError

if TYPE_CHECKING:
    from mcln_sparse.inference.grounding import Grounding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument(
        "scan",
        type=Path,
        metavar="SCAN",
        help="PLY, PCD, OBJ, GLB, LAS, LAZ, .npy or XYZ text; or a capture: its folder or NAME.depth.png",
    )
    # With "*", argparse would refuse sentences that follow an option.
    parser.add_argument("texts", nargs="+", metavar="SENTENCE", help="each in quotes").required = False
    parser.add_argument("--sentences", type=Path, metavar="FILE", help="more sentences, one a line")
    parser.add_argument(
        "--top-k",
        type=positive_int,
        metavar="K",
        help=f"distinct candidates for each sentence (default: 1, and {PAGE_CANDIDATES} on the page)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page that draws the answers")
    parser.add_argument("--ply", type=Path, metavar="FILE", help="write the scan with its masks")
    parser.add_argument(
        "--up",
        metavar="AXIS",
        help="x, y or z; for down, --up=-y; for a capture also X,Y,Z (default: worked out)",
    )
    parser.add_argument(
        "--unit", help="m, cm, mm, ft or in (default: from the scan; mm for a capture's depths)"
    )
    parser.add_argument("--boxes", type=Path, metavar="FILE", help="a detector's boxes, for two-stage models")
    parser.add_argument(
        "--instances", type=Path, metavar="FILE", help="an object id for each point, for 3DRefTransformer"
    )
    add_device_options(parser)


def run(args: argparse.Namespace) -> None:
    from mcln_sparse.scans.scan_files import read_scan
    from mcln_sparse.viewer import Answer, View, write_page, write_ply

    texts = _gather_sentences(args)
    _check_outputs(args)
    scan = read_scan(args.scan, args.unit)  # before torch is imported, so that a bad file is refused at once

    from mcln_sparse.inference.grounder import Grounder

    grounder = Grounder.load(args.run, args.device, args.precision, args.trust_code)
    encoded = grounder.encode(scan, up=args.up, unit=args.unit, boxes=args.boxes, instances=args.instances)
    found = grounder.ground(encoded, texts, args.top_k or (PAGE_CANDIDATES if args.html else 1))

    if args.html:
        scene = encoded.aligned.scene
        answers = [Answer(each.text, each.prediction) for each in found]
        write_page(
            args.html, scan.name, [View(f"Model: {args.run.resolve().name}", scene.xyz, scene.rgb, answers)]
        )
    if args.ply:
        write_ply(args.ply, scan, (each.mask for each in found))
    if args.top_k is None:
        found = [replace(each, alternatives=[]) for each in found]
    if args.json:
        print(json.dumps([each.to_json() for each in found], indent=1))
    else:
        written = [f"{kind}: {path}" for kind, path in (("Page", args.html), ("Masks", args.ply)) if path]
        print("\n".join([*map(_describe, found), *written]))


def _gather_sentences(args: argparse.Namespace) -> list[str]:
    from mcln_sparse.problems import reading

    texts = list(args.texts or ())
    if args.sentences:
        with reading(args.sentences, "Give a text file with one sentence a line."):
            lines = args.sentences.read_text(encoding="utf-8-sig").split("\n")
        texts += [line.strip() for line in lines if line.strip()]
    if not texts:
        raise UserError(
            'There is no sentence. Give one in quotes, such as "the red chair", or --sentences FILE.'
        )
    return texts


def _check_outputs(args: argparse.Namespace) -> None:
    from mcln_sparse.scans.capture_files import capture_files, is_capture

    inputs = [args.scan, args.sentences, args.boxes, args.instances]
    inputs += capture_files(args.scan) if is_capture(args.scan) else []
    taken = {path.resolve() for path in inputs if path}
    for option, path in (("--html", args.html), ("--ply", args.ply)):
        if path is None:
            continue
        if path.resolve() in taken or path.is_dir():
            raise UserError(
                f"{option} {path} is a folder, or a file that this command uses. Name a new file."
            )
        taken.add(path.resolve())


def _describe(grounding: "Grounding") -> str:
    lines = [grounding.text]
    for rank, each in enumerate([grounding, *grounding.alternatives], 1):
        center, size = (" ".join(f"{value:.3f}" for value in triple) for triple in (each.center, each.size))
        line = f"  {rank}. score {each.score:.3f}  center {center}  size {size}  {each.point_count:,} points"
        lines.append(line if each.object_id is None else f"{line}  object {each.object_id}")
    return "\n".join(lines)
