"""Sizes a fold for a host that does not say where it compacts. It has reached that point whenever it asks."""

from msgspec.structs import replace

from jev_tidy.context.branch import Branch
from jev_tidy.context.estimate import provider_tokens
from jev_tidy.policy.job import Job
from jev_tidy.policy.timing import fold_aim
from jev_tidy_protocol.events import Model

_USUAL_WINDOW_TOKENS = 128_000
_USUAL_SCALE = 1.3
"""What a provider counts for each token of the estimate."""
_LEAST_LINE_TOKENS = 8000


def guest_job(job: Job, branch: Branch) -> Job:
    """Returns the job with the present context as its line, and less the candidates that Jev has scored before."""
    counted, uncounted = 0, 0
    for slot in reversed(job.view.slots):
        if counted := provider_tokens(slot.message) if slot.message else 0:
            break
        uncounted += slot.tokens
    load = min(counted + uncounted, job.now.model.context_window or max(counted, _USUAL_WINDOW_TOKENS))
    spoken = max(load - branch.fixed_tokens, load / 2) / _USUAL_SCALE
    line = max(min(int(spoken), job.view.tokens), _LEAST_LINE_TOKENS)
    return replace(
        job,
        aim_tokens=fold_aim(Model("", line, reserve_tokens=0), job.options),
        line_tokens=line,
        window_tokens=line,
        is_guest=True,
        candidates=[it for it in job.candidates if it.id not in job.earlier_scores],
    )
