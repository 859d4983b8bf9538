# Unattended, every message of Anaconda's is fatal: it then sleeps for ever, reboots, or finishes a
# system that cannot start. This tells the head first. It is for Python 2.6, and tested with 3.
# ruff: noqa: UP031, UP035
MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401


def report_messages():
    # type: () -> None
    import logging
    import os
    import subprocess

    import cmdline  # type: ignore[import-not-found]

    # rpm reports a package that it cannot unpack while it has us in the new system's root.
    installer_root = os.open("/", os.O_RDONLY)

    def leave_new_system():
        # type: () -> None
        os.fchdir(installer_root)
        os.chroot(".")

    def report(text):
        # type: (Any) -> None
        if not isinstance(text, str):
            text = text.encode("ascii", "replace")
        text = " ".join(text.split())[:500]
        logging.getLogger("anaconda").error(text)
        subprocess.call(
            ["sh", "/tmp/provision/hooks", "failed", text], preexec_fn=leave_new_system
        )

    def watch(method, describe):
        # type: (str, Callable[..., str]) -> None
        original = getattr(cmdline.InstallInterface, method)

        def watched(self, *args, **options):
            # type: (Any, *Any, **Any) -> Any
            report(describe(*args))
            return original(self, *args, **options)

        setattr(cmdline.InstallInterface, method, watched)

    watch("messageWindow", lambda title, text, *_: "%s: %s" % (title, text))
    watch("enableNetwork", lambda *_: "The network is down")
    watch(
        "passphraseEntryWindow", lambda device: "It wants the passphrase of %s" % device
    )

    run = cmdline.InstallInterface.run

    def run_watched(self, anaconda):
        # type: (Any, Any) -> Any
        current_step = anaconda.dispatch.currentStep

        def watched():
            # type: () -> Any
            step = current_step()
            if step[0] and step[0] not in cmdline.stepToClasses:
                report("The kickstart does not answer the step %s" % step[0])
            return step

        anaconda.dispatch.currentStep = watched
        return run(self, anaconda)

    cmdline.InstallInterface.run = run_watched


report_messages()
