import sys

import pytest

from deltaks.workflows.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        """The exit status or message, and standard output."""
        monkeypatch.setattr(sys, "argv", ["deltaks", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, capsys.readouterr().out

    return run
