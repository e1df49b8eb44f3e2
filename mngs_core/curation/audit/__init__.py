"""What is wrong with a collection's images and labels. See docs/reference/audit.md."""

from mngs_core.curation.audit.findings import Auditor, Findings, find_issues
from mngs_core.search.issues import ISSUES

__all__ = ["ISSUES", "Auditor", "Findings", "find_issues"]
