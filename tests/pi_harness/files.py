"""Source files of a given size for the scripted model to read, each with names found in no other."""

from pi_harness.model import call


def source_text(number, tokens=3000):
    lines, size = [], 0
    while size < tokens * 4:
        step = len(lines)
        lines.append(
            f"def handle_{number}_{step}(order):"
            if step % 40 == 0
            else f"    total = total + {step}  # of part {number}"
        )
        size += len(lines[-1]) + 1
    return "\n".join(lines) + "\n"


def reads(project, count, *, first=0, tokens=3000):
    """Writes `count` files, and returns the steps that read them."""
    steps = []
    for number in range(first, first + count):
        (project / f"part{number}.py").write_text(source_text(number, tokens))
        steps.append(call("read", f"Now part {number}.", path=f"part{number}.py"))
    return steps
