from broken import Environment
from lab import REPOSITORY
from python_jobs import run_script

MISMATCH = """E tensorflow/cuda_dnn.cc:359] Loaded runtime CuDNN library: 8.0.5 but source was \
compiled with: 8.6.0.
  File "/env/lib/python3.11/site-packages/keras/engine.py", line 3
"""


def test_explain(single):
    (single.directory / "-log").write_text(MISMATCH)
    script = r"""
    [finding] = gpuseat.explain("-log").findings
    assert (finding.cause, finding.line) == ("cudnn-version-mismatch", 1)
    diagnosis = gpuseat.explain(text="TF-TRT Warning\nError: CUDA out of memory. \a")
    [finding], [note] = diagnosis.findings, diagnosis.notes
    assert (finding.cause, finding.file, note.id) == ("out-of-memory", "<text>", "tensorrt")
    assert "1. Use a smaller batch" in repr(diagnosis) and "\a" not in repr(diagnosis)
    assert not gpuseat.explain(text="").findings
    for logs, words in ([], "nothing to explain"), (["absent"], "No such file"):
        try:
            gpuseat.explain(*logs)
        except gpuseat.RequestError as error:
            assert words in str(error), error
        else:
            raise AssertionError(logs)
    """
    run_script(single, script)


def test_doctor(single):
    Environment(single).add_torch("2.8.0+cpu", None)
    script = """
    assert any(os.path.basename(sys.executable) in part for part in gpuseat.doctor().checked)
    assert gpuseat.doctor("venv", time_limit=9.5).findings[0].cause == "cpu-only-build"
    os.environ["CUDA_VISIBLE_DEVICES"] = "4"
    assert gpuseat.doctor().findings[0].cause == "no-visible-device"
    """
    run_script(single, script)


def test_mltks_check(single):
    logs = {
        "mismatch": MISMATCH,
        "no-dnn": "UnimplementedError: DNN library is not found.",
        "other": "RuntimeError: CUDA error: out of memory",
    }
    for name, text in logs.items():
        (single.directory / name).write_text(text)
    script = """
    from gpuseat.compat.mltk import check_tensorflow_cuda_compatibility_error as check
    advice = check("mismatch")
    assert "1. Keep cuDNN 8.0.5" in advice and "pip install 'tensorflow==2.4.*'" in advice
    assert "needs Python 3.6 to 3.8, and this is 3.11" in advice
    for advice in advice, check("no-dnn"):
        assert "Update the NVIDIA driver" in advice and "CUDA_VISIBLE_DEVICES=-1" in advice
    assert check("other") is check("absent") is check(".") is None
    """
    run_script(single, script)


def test_mltks_table_is_the_programs(single):
    script = f"""
    from gpuseat.compat.mltk import TENSORFLOW_CUDA_COMPATIBILITY as table
    rows = [line.split("\\t") for line in open("{REPOSITORY}/data/builds.tsv")]
    ours = {{(r[1], r[7], r[5], r[3], r[4]) for r in rows if r[0] == "tensorflow"}}
    assert len(ours) > 20 and ours <= set(table), ours - set(table)
    """
    run_script(single, script)
