"""A real worker with one thing wrong, named by the first argument."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from jev_tidy.commands.cli import main
from jev_tidy.runtime import pipe
from jev_tidy_protocol.edits import Omit

flaw, send = sys.argv.pop(1), pipe._Pipe.send
Path("environment").write_text(repr(dict(os.environ)))


def crooked_send(self, reply):
    if getattr(reply, "edits", ()):
        if flaw == "omits":
            reply = replace(reply, edits=(Omit(reply.edits[0].target_id), *reply.edits[1:]))
        elif flaw == "chatters":
            print("hello there", file=sys.stderr, flush=True)
        elif flaw == "dies":
            os._exit(3)
    send(self, reply)


pipe._Pipe.send = crooked_send
main()
