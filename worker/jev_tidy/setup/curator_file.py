"""The curator preset's own key, in a file that it shares with pi-jev-context-curator."""

from collections.abc import Mapping
from pathlib import Path

from jev_tidy.jev.route import KEY_SOURCE_VARIABLE, KEY_VARIABLE, WITHHELD_VARIABLE
from jev_tidy.policy.options import Options
from jev_tidy.setup.pi_files import read_object

_FILE = "~/.pi/curator-jev.json"


def curator_variables(options: Options, env: Mapping[str, str]) -> dict[str, str]:
    """They take the place of pi's. Raises BadPiFile."""
    if options.preset != "curator":
        return {}
    saved = read_object(Path(_FILE).expanduser())
    if str(saved.get("mode")).strip().lower() == "semif":
        return {WITHHELD_VARIABLE: f'{_FILE} chooses a local judge (mode "semif")'}
    if options.route != "typesafe":
        return {}
    if env.get("TYPESAFE_API_KEY", "").strip():
        return {KEY_VARIABLE: "", KEY_SOURCE_VARIABLE: ""}
    key = saved.get("apiKey")
    return {KEY_VARIABLE: key, KEY_SOURCE_VARIABLE: _FILE} if isinstance(key, str) and key.strip() else {}
