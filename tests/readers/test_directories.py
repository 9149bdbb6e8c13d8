from pathlib import Path

from qdrant_lir import Files


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)


def list_sources(files):
    return [str(Path(document.source).relative_to(Path.cwd())) for document in files]


def test_skipped_files_are_listed_with_their_reasons():
    write_files(
        {
            ".git/HEAD": "",
            ".gitignore": "*.log\nbuild/",
            "secret.txt": "s",
            "docs/.gitignore": "!keep.log",
        }
    )
    write_files(
        dict.fromkeys(
            ["docs/a.py", "docs/keep.log", "docs/x.log", "docs/build/b.md", "docs/.env"], "x"
        )
    )
    write_files(
        {
            "docs/draft.md": "x",
            "docs/key.pem": "x",
            "docs/package.json": '{"name": 1}',
            "docs/empty.md": "",
        }
    )
    Path("docs/link.txt").symlink_to("../secret.txt")
    files = Files("docs", exclude=["draft*"])
    assert list_sources(files) == ["docs/a.py", "docs/keep.log"]
    assert files.problems == []
    assert files.skipped == {
        "docs/.env": "hidden",
        "docs/.gitignore": "hidden",
        "docs/build": "ignored by git",
        "docs/x.log": "ignored by git",
        "docs/draft.md": "excluded",
        "docs/key.pem": "not a known format",
        "docs/link.txt": "a link",
        "docs/package.json record 1": "no text field",
        "docs/empty.md": "empty",
    }


def test_two_readmes_never_share_an_id_and_one_keeps_its_own(monkeypatch):
    write_files({"a/README.md": "same", "b/README.md": "same"})
    (first,), (second,) = Files("a"), Files("b")
    monkeypatch.chdir("a")
    assert [document.id for document in Files("README.md")] == [first.id] != [second.id]


def test_a_beir_directory_gives_its_corpus_alone():
    write_files(
        {
            "set/corpus.jsonl": '{"text": "d"}',
            "set/queries.jsonl": '{"text": "q"}',
            "set/qrels/test.tsv": "x",
        }
    )
    assert list_sources(Files("set")) == ["set/corpus.jsonl"]


def test_packages_environments_and_secrets_are_skipped_unless_named():
    secrets = ["secrets.yaml", "Credentials.ini", "secrets.prod.toml", "client_secret_1.json"]
    kept = ["credentials.html", "env/notes.md", "secrets.md", "secrets.py"]
    inside = ["node_modules/a/b.js", "py311/pyvenv.cfg", "py311/c.py", "conda/conda-meta/d.txt"]
    write_files({f"app/{name}": "x" for name in (*secrets, *kept, *inside)})
    files = Files("app")
    assert list_sources(files) == [f"app/{name}" for name in kept]
    assert files.skipped == {
        "app/node_modules": "installed packages",
        "app/py311": "a virtual environment",
        "app/conda": "a virtual environment",
        **{f"app/{name}": "may hold secrets" for name in secrets},
    }
    named = Files("app", "app/secrets.yaml", "app/node_modules")
    assert list_sources(named)[len(kept) :] == ["app/secrets.yaml", "app/node_modules/a/b.js"]
    assert not {"app/secrets.yaml", "app/node_modules"} & set(named.skipped)
