"""The HTML report: one private file that needs nothing else."""

from jev_tidy.report.page import Table, write_report

__all__ = ["Table", "write_report"]
