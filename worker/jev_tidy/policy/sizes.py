"""Every number that can be tuned in a fold or an excerpt. docs/folds.md explains them to users."""

FOLD_SHARE = 0.5
"""No fold takes a larger share of the line, so that several turns fit before the next."""
RECENT_SHARE = 0.25
"""The latest turns get this share of what a fold leaves. The model needs them as they were."""
FULLEST_SHARE = 0.85
"""The model has not yet seen the latest results, so they stay whole up to this share of the line."""
HANDOFF_TOKENS = 8000
"""A new session starts from a fold of this size: several summaries' worth, and a small part of any window."""

# The most that each part may take of a fold, in the order in which they take it.
GIVEN_SHARE = 0.75
BINDING_SHARE = 0.2
SAID_SHARE = 0.45
STANDING_SHARE = 0.12
DONE_SHARE = 0.2

PREFERENCE = 3
"""Where a rule prefers one text to another, as a closing reply to a remark, it gets this many times the room."""
LINE_CHARS = 120
"""One line: a call's subject, an answer of a few words, and the least of a text that still says something."""
SHORT_CHARS = 500
"""An output this short costs little more whole than in part."""
PASTE_CHARS = 3000
"""Few people type more than this in one message."""
EXCERPT_SHARE = 0.2
"""A cut leaves this share of an output. Much more reads as the output with holes in it."""
