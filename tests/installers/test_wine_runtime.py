def test_the_windows_runtime_runs_a_script_that_imports_its_neighbour(wine, tmp_path):
    (tmp_path / "neighbour.py").write_text(
        "import bz2, ctypes, lzma, sqlite3, ssl, xml.dom.minidom"
    )
    (tmp_path / "job.py").write_text(
        "import neighbour, platform, pyexpat; print(platform.system(), platform.release())"
    )
    assert wine.python(wine.path(tmp_path / "job.py")).stdout == "Windows 10\n"
