"""The HTML report: one private file that needs nothing else."""

from jev_tidy.report.page import Table, write_report
from jev_tidy.report.verdict import Verdict

__all__ = ["Table", "Verdict", "write_report"]
