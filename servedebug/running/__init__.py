"""Runs models on disk, each in a child process, so that a crash, a hang or a gigabyte of imports stays out of ours."""
