"""Runs models on disk, each in a child process, so that a crash, a hang or a gigabyte of imports stays out of ours."""

from servedebug.running.runner import CannotRun, Outcome, Runner, open_runner

__all__ = ["CannotRun", "Outcome", "Runner", "open_runner"]
