import pytest

from specs.errors import InputError
from specs.locate import locate


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def bundle(folder, *inputs, listing="SHA256SUMS"):
    names = ["evidence.json", "report.sarif", *(f"inputs/{name}" for name in inputs)]
    write(folder, *names)
    (folder / listing).write_text("".join(f"{'0' * 64}  {name}\n" for name in names))


@pytest.mark.parametrize("listing", ["SHA256SUMS", "INCOMPLETE"])
@pytest.mark.parametrize("pattern", ["**/*.csv", ".", "**"])
def test_copies_in_any_bundle_are_left_out(tmp_path, pattern, listing):
    write(tmp_path, "runs/10.csv", "runs/9.csv")
    bundle(tmp_path / "old/baseline", "runs/9.csv", listing=listing)
    (tmp_path / "latest").symlink_to("old/baseline/inputs")
    assert list(locate(pattern, tmp_path)) == ["runs/9.csv", "runs/10.csv"]


def test_a_pattern_that_starts_among_the_copies_finds_them(tmp_path):
    bundle(tmp_path / "e", "runs/1.csv")
    assert list(locate("**/*.csv", tmp_path / "e/inputs")) == ["runs/1.csv"]
    assert list(locate("e/inputs/runs", tmp_path)) == ["e/inputs/runs/1.csv"]
    with pytest.raises(InputError, match="only the files of an evidence folder"):
        locate("e", tmp_path)


@pytest.mark.parametrize("pattern", ["**/*.csv", "inputs"])
def test_a_project_that_is_its_own_bundle_keeps_its_originals(tmp_path, pattern):
    write(tmp_path, "inputs/1.csv")
    bundle(tmp_path, "inputs/1.csv")
    assert list(locate(pattern, tmp_path)) == ["inputs/1.csv"]


def test_a_data_set_with_its_own_hashes_is_no_bundle(tmp_path):
    write(tmp_path, "data/inputs/1.csv")
    (tmp_path / "data/SHA256SUMS").write_text(f"{'0' * 64}  inputs/1.csv\n")
    assert list(locate("**/*.csv", tmp_path)) == ["data/inputs/1.csv"]


def test_the_draft_of_another_run_is_left_out(tmp_path):
    write(tmp_path, ".logs/1.csv", ".e.workbench-run-1/bundle/inputs/1.csv")
    assert list(locate(".*/**/*.csv", tmp_path)) == [".logs/1.csv"]


@pytest.mark.parametrize("name", ["logs", "logs/*.csv", "logs/b.csv"])
def test_a_link_to_a_missing_file_is_not_passed_over(name, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.csv").write_text("x\n1\n")
    (tmp_path / "logs/b.csv").symlink_to("unfetched.csv")
    with pytest.raises(InputError, match="is a link to a file that is not there"):
        locate(name, tmp_path)
