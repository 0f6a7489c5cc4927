"""The findings of `pvc eval`, as text."""

from collections import Counter

import click

from pvc.cli.output import print_table
from pvc.common.units import counted, short_name
from pvc.evaluate.drive import MARGIN
from pvc.evaluate.findings import Document

_MOST_CLASSES, _MOST_ROWS = 16, 80
_EXAMPLES = 5


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _section(title: str) -> None:
    click.echo(f"\n{title}")


def _print_outputs(found: Document) -> None:
    click.echo(f"int8 against float, on {counted(found['samples'], 'sample')}:")
    print_table(
        ["output", "error (RMS)", "spread in float"],
        (
            [short_name(o["name"]), f"{o['error']:.3g}", f"{o['spread']:.3g}"]
            for o in found["outputs"]
        ),
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _print_figures(found: Document) -> None:
    header = [counted(found["images"], "example"), found["scored"], "float model"]
    print_table(
        header,
        (
            [name, _figure(found[name]), _figure(found[f"float_{name}"])]
            for name in found["figures"]
        ),
    )
    if len(rows := list(found["by_label"].items())) > 1:
        more = f"; the first {_MOST_ROWS} of {len(rows):,} (--json has them all)"
        _section(f"By label{more if rows[_MOST_ROWS:] else ''}:")
        cells = ([label, *map(_figure, row.values())] for label, row in rows[:_MOST_ROWS])
        print_table(["label", *rows[0][1]], cells)
    if found["worst"]:
        _section("The worst cases:")
        for one in found["worst"][:_EXAMPLES]:
            click.echo(f"  {one['source']}: {one['fault']}")


def _print_accuracy(found: Document) -> None:
    what = "frames" if "windows" in found else "images"
    scored = found["scored"].capitalize()
    click.echo(f"{scored:<12} {found['accuracy']:.1%} right, of {found['images']:,} {what}")
    if found.get("robot_accuracy", found["accuracy"]) != found["accuracy"]:
        click.echo(f'On the robot {found["robot_accuracy"]:.1%} right, as "unknown" is wrong there')
    if found["float_accuracy"] is not None:
        click.echo(f"Float model  {found['float_accuracy']:.1%} right")
        click.echo(f"Agreement    {found['agreement']:.1%} get the same label from both")
    if found.get("untrusted"):
        click.echo(f'Unsure       {found["untrusted"]:,} would vote "unknown" on the robot')
    _print_classes(found)


def print_findings(found: Document) -> None:
    if "figures" in found:
        _print_figures(found)
    else:
        (_print_outputs if "outputs" in found else _print_accuracy)(found)
    if found.get("worst_layers"):
        _section("The layers that lose most to quantisation:")
        print_table(
            ["layer", "operator", "share of the error"],
            (
                [short_name(one["name"]), one["kind"], _share(one["loss"])]
                for one in found["worst_layers"]
            ),
            left=2,
        )
    if found.get("mistakes"):
        _section("The most confident mistakes:")
        for one in found["mistakes"][:_EXAMPLES]:
            click.echo(f"  {one['image']}: {one['answer']} {one['confidence']:.0%}")
    if found.get("picture"):
        click.echo(f"\nThe worst cases are drawn in {found['picture']}.")
    if "windows" in found:
        _print_windows(found)
    if test := found["self_test"]:
        click.echo(f"\nSelf-test {test['result']}: {test['detail']}.")
    for note in found.get("notes", ()):
        click.echo(f"\nNote: {note}")


def _print_classes(found: Document) -> None:
    classes = found["classes"]

    def scores(one: Document) -> list[object]:
        return [one["label"], one["images"], _share(one["precision"]), _share(one["recall"])]

    header = ["class", "images", "precision", "recall"]
    if len(classes) <= _MOST_CLASSES:
        _section("By class; column N counts the images that were taken for class N:")
        rows = enumerate(zip(classes, found["confusion"], strict=True))
        print_table(
            ["N", *header, *map(str, range(len(classes)))],
            ([n, *scores(one), *(count or "." for count in row)] for n, (one, row) in rows),
            left=2,
        )
        return
    _section(f"The weakest {_MOST_CLASSES} of {len(classes):,} classes (--json has them all):")
    weakest = sorted((one for one in classes if one["images"]), key=lambda one: one["recall"])
    print_table(header, map(scores, weakest[:_MOST_CLASSES]))
    if pairs := Counter((one["truth"], one["answer"]) for one in found.get("mistakes", ())):
        _section("The commonest confusions:")
        commonest = ([*pair, count] for pair, count in pairs.most_common(_MOST_CLASSES))
        print_table(["class", "taken for", "images"], commonest, left=2)


def _print_windows(found: Document) -> None:
    def delay(one: Document) -> str:
        if one["delay_frames"] is None:
            return "-"
        time = "" if one["delay_ms"] is None else f" ({one['delay_ms']:.0f} ms)"
        return f"{one['delay_frames']:.1f} frames{time}"

    def row(one: Document) -> list[object]:
        shares = _share(one["accuracy"]), _share(one["steady_accuracy"])
        return [one["window"], *shares, delay(one), one["missed"], one["switches"]]

    _section(
        f"Smoothed, over {counted(found['changes'], 'change')} of label. Steady frames are "
        f"{MARGIN} or more from a change;\n"
        "a missed stretch never got its label; unknown counts as wrong:"
    )
    header = ["window", "right", "right when steady", "mean delay", "missed", "switches"]
    print_table(header, map(row, found["windows"]), left=0)
    best, now = found["recommended_window"], found["window"]
    advice = "which this build has" if best == now else f"in place of this build's {now}"
    click.echo(f"\nRecommended: --window {best}, {advice}.")
