import argparse
import dataclasses

from workbench import notices, wording
from workbench.cli import common


def tasks(options: argparse.Namespace) -> int:
    """List an op's tasks and their knobs."""
    found = common.chosen_tasks(options)
    op = found[0].op
    if options.json:
        common.print_json(
            [
                {
                    "name": task.name,
                    "space_size": task.space.size,
                    "output_shape": op.output_shape,
                    "knobs": [
                        {"name": k.name, "size": k.size, "kind": k.kind} for k in task.space.knobs
                    ],
                    "flop": op.flop,
                    "target": task.target.tvm,
                    "default": task.default,
                    "note": task.note,
                }
                for task in found
            ]
        )
        for one in found.others:
            notices.notify(f"No task: {one.name} {one.reason}.")
        return 0
    print(
        f"{op} → {wording.shape(op.output_shape)}, {wording.flop(op.flop)}, for {found[0].target}"
    )
    for task in found:
        default = " (used when untuned)" if task.default else ""
        print(f"\n{task.name}: {wording.count(task.space.size, 'config')}{default}")
        if task.note:
            print(f"  {task.note}")
        common.print_table(
            ((k.name, f"{k.size:,}", k.meaning, k.preview(3)) for k in task.space.knobs), "  "
        )
    if found.others:
        print("\nOther implementations:")
        common.print_table(((one.name, one.reason) for one in found.others), "  ")
    return 0


def kernel(options: argparse.Namespace) -> int:
    """Print the code that a config becomes."""
    task = common.chosen_task(options)
    if options.out:
        path = task.build(options.config, out=options.out, overwrite=options.overwrite)
        notices.notify(f"Wrote {path}")
        if not options.json:
            return 0
    made = task.kernel(options.config)
    source = made.source if options.show == "source" else made.text(options.show)
    if options.readable and options.show in ("source", "cuda", "opencl"):
        source = made.readable
    if made.note:
        notices.notify(made.note)
    if options.json:
        common.print_json(
            {
                "task": task.name,
                "config": made.config.index,
                "knobs": dict(made.config),
                "source": source,
                "launches": [dataclasses.asdict(launch) for launch in made.launches],
            }
        )
        return 0
    notices.notify(f"{task.name}: {made.config}")
    for launch in made.launches:
        notices.notify(f"{launch.name}: {launch.summary}")
    print(source)
    return 0
