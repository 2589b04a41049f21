from dataclasses import fields

import pytest

from dre import InputError, Roles
from dre.cli.arguments import given_settings, make_parser
from dre.settings import ApplySettings, Settings
from dre.tables import ReadOptions

DATA = {"source": "s.csv", "target": "t.csv"}


def test_every_role_and_read_option_is_a_setting():
    assert {field.name for kind in (Roles, ReadOptions) for field in fields(kind)} <= set(Settings.model_fields)


def test_every_setting_is_a_flag_of_run(command, tmp_path):
    text = command(tmp_path, "run", "--help").out
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in text] == []


def test_flags_and_file_give_the_same_settings(tmp_path):
    (tmp_path / "a.toml").write_text(
        'version = 1\nsource = "s3://b/s.csv"\ntarget = "s3://b/t.csv"\nignore = ["a,b", "c"]\nmax_weight = 5\n'
        'promote = true\npositive = 1\n[kinds]\n"a=b" = "category"\n[grid]\nalpha = [0.1, 2]\nsolver = ["svd"]\n'
    )
    flags = "run --source s3://b/s.csv --target s3://b/t.csv --ignore a,b --ignore c --max-weight 5 --promote"
    flags += " --positive 1 --kinds a=b=category --grid alpha=0.1,2 solver=svd"
    given = given_settings(make_parser().parse_args(flags.split()), Settings)
    assert Settings.load(**given) == Settings.load(tmp_path / "a.toml")


def test_paths_are_taken_from_the_file_and_flags_override_it(tmp_path):
    text = 'source = "s.csv"\r\ntarget = "sqlite:///t.db"\r\nout = "o"\r\nseed = 1\r\n'
    (tmp_path / "a.toml").write_bytes(text.encode("utf-8-sig"))
    settings = Settings.load(tmp_path / "a.toml", seed=2)
    assert settings.locations == [str(tmp_path / "s.csv"), f"sqlite:///{tmp_path}/t.db"]
    assert (settings.out, settings.seed) == (tmp_path / "o", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lable = "y"', "'lable' in .*a.toml. Did you mean .*'label'"),
        ("max-weight = 3", "Did you mean 'max_weight'"),
        ("version = 2", "reads version = 1"),
        ("relative = 1.5", "'relative' in .*less than 1"),
        ("max_weight = nan", "max_weight"),
        ('name = "a/b"', "'name' in .*letters"),
        ('table = "all.csv"', "--source and --target, or else"),
        ('out = "C:\\data"', "single quotes"),
    ],
)
def test_a_bad_file_is_refused_with_its_cure(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load(tmp_path / "a.toml", **DATA)


def test_a_password_is_kept_for_reading_but_never_shown():
    url = "postgresql://ann:hunter22@127.0.0.1/db"
    run, apply = Settings(source=url, target=url), ApplySettings(rows=url)
    assert run.source == apply.rows == url
    assert "hunter22" not in f"{run!r} {run} {run.model_dump_json()} {apply!r} {apply.model_dump_json()}"
