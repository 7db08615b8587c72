"""Runs the tests that compare every kernel, and whole models, with the CPU's scalar recipes."""

import os
import re

from .host import cuda_library, cuda_program
from .session import Failure, Session, Words


def run_tests(session: Session, command: Words, **variables: str) -> None:
    if not session.emulated and (nccl := cuda_library("libnccl.so.2")):
        variables["VLLM_NCCL_SO_PATH"] = os.environ.get("VLLM_NCCL_SO_PATH") or str(nccl)
    outcome = session.run(command, "", None, **variables)
    ended = re.findall(r"^\[ +(OK|SKIPPED|FAILED) +\] ([^\s,]+).* \(\d+ ms\)$", outcome.out, re.M)
    verdicts = [verdict for verdict, _ in ended]
    session.say(f"  {verdicts.count('OK')} tests passed, {verdicts.count('SKIPPED')} skipped")
    if failed := [name for verdict, name in ended if verdict == "FAILED"]:
        raise Failure(f"{len(failed)} tests failed: {', '.join(failed[:8])}")
    begun = re.findall(r"^\[ RUN +\] (\S+)", outcome.out, re.M)
    if len(begun) > len(ended):
        session.say(f"  {begun[-1]} did not end")
    outcome.check()


def quick(session: Session) -> None:
    run_tests(session, [session.programs["gpu_test"]], LOCKSTEP_TEST_FULL="")


def exhaustive(session: Session) -> None:
    run_tests(session, [session.programs["gpu_test"]], LOCKSTEP_TEST_FULL="1")


def sanitized(session: Session) -> None:
    if session.emulated:
        raise Failure("no GPU: compute-sanitizer needs a real one.")
    for tool in ("memcheck", "synccheck", "racecheck"):
        session.say(f"  {tool}:")
        sanitizer = [cuda_program("compute-sanitizer"), "--tool", tool, "--error-exitcode", "1"]
        tests: Words = [session.programs["gpu_test"], "--gtest_filter=*Kernels*"]
        run_tests(session, [*sanitizer, *tests], LOCKSTEP_TEST_FULL="")
