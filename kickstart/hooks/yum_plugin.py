# Has Fedora 12's yum take an index that is older than its own. It is for Python 2.6.
MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

requires_api_version = "2.3"


def prereposetup_hook(conduit):
    # type: (Any) -> None
    for repo in conduit.getRepos().findRepos("provision-*"):
        repo.timestamp_check = False
