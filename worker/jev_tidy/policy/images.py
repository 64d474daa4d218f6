"""Takes old images out of a context that a provider refuses for them."""

from jev_tidy.context.estimate import char_count
from jev_tidy.context.messages import image_count
from jev_tidy.context.projection import Projection
from jev_tidy.policy.candidates import Scope, candidate_of, pin_test
from jev_tidy.policy.case import Decision
from jev_tidy.policy.notes import cut_to


def image_cuts(view: Projection, scope: Scope, most_images: int, can_recall: bool) -> list[Decision]:
    """Oldest first, and pins last. A result keeps its text. Empty if results do not hold enough of the images."""
    excess = view.images - most_images
    decisions = []
    for pair in sorted((pair for pair in view.pairs if image_count(pair.result.message)), key=pin_test(scope)):
        if excess <= 0:
            break
        reason = "the provider refuses this many images"
        decisions.append(cut_to(candidate_of(pair), pair.text.rstrip(), char_count(pair.text), can_recall, reason))
        excess -= image_count(pair.result.message)
    return decisions if excess <= 0 else []
