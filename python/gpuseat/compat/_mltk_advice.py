"""MLTK's advice on a TensorFlow log, from `gpuseat explain`."""

from __future__ import annotations

import os

from gpuseat._diagnosis import explain
from gpuseat._errors import Error

_LAST_RESORTS = [
    "Update the NVIDIA driver, CUDA and cuDNN to versions that fit TensorFlow and the card.",
    "Or disable the GPU: export CUDA_VISIBLE_DEVICES=-1",
]


def check_tensorflow_cuda_compatibility_error(log_file_path: str | os.PathLike[str]) -> str | None:
    """Numbered advice if the log shows that cuDNN does not fit; None if not, or if unreadable."""
    try:
        diagnosis = explain(log_file_path)
    except Error:
        return None
    findings = [f for f in diagnosis.findings if f.cause == "cudnn-version-mismatch"]
    lines = [entry.evidence for entry in (*diagnosis.findings, *diagnosis.notes)]
    if not findings and any("DNN library is not found" in line for line in lines):
        findings = diagnosis.findings
    if not findings:
        return None
    finding = findings[0]
    fixes = [fix for fix in finding.fixes if "--cpu" not in fix] + _LAST_RESORTS
    steps = [f"{number}. {fix}" for number, fix in enumerate(fixes, 1)]
    return "\n".join([f"{finding.title}.", *steps])
