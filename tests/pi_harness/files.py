"""Source files of a given size for the scripted model to read, each with names found in no other."""

from pi_harness.model import call

PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)
"""A PNG file."""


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
