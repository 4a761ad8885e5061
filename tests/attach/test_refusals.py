"""Where attaching is impossible the command says why and what to do, and the process runs on."""

import os
import shutil
import signal
import subprocess

from harness import CUDATRACE, PLUGIN, PROGRAMS, WAITS, AttachTest


class Refusals(AttachTest):
    def test_what_is_no_process(self):
        self.assert_refused(self.cudatrace("attach", "python"), "not a process ID")
        for verb in ("attach", "report"):
            self.assert_refused(self.cudatrace(verb, 2**31 - 1), "no running process")

    def test_no_safe_point_before_the_deadline(self):
        for how in ("handler", "constructor"):
            with self.subTest(how):
                program = self.start(WAITS, how, PLUGIN)
                self.assert_refused(self.cudatrace("attach", program.pid, "--timeout", 1), "no safe point")
                self.assert_unharmed(program)

    def test_a_static_program(self):
        program = self.start(PROGRAMS / "attach_static_waits", "read")
        self.assert_refused(self.cudatrace("attach", program.pid), "linked statically")
        self.assert_unharmed(program)

    def test_a_stopped_process(self):
        program = self.start(WAITS, "read")
        program.send_signal(signal.SIGSTOP)
        os.waitpid(program.pid, os.WUNTRACED)
        self.assert_refused(self.cudatrace("attach", program.pid), "is stopped.*kill -CONT")
        program.send_signal(signal.SIGCONT)
        self.assert_unharmed(program)

    def test_a_folder_that_cannot_be_written_and_then_one_that_can(self):
        program = self.start(WAITS, "read")
        (self.folder / "file").touch()
        self.assert_refused(self.cudatrace("attach", program.pid, "-o", "file/traces"), "Not a directory.*-o")
        self.assertIn("is now recording", self.attach(program))
        self.assertIn("is already recording", self.attach(program))
        self.assert_unharmed(program)

    def test_too_old_a_glibc(self):
        for folder in ("bin", "lib"):
            (self.folder / folder).mkdir()
        command = shutil.copy(CUDATRACE, self.folder / "bin")
        shutil.copy(PROGRAMS / "libattach_future_shim.so", self.folder / "lib/libcudatrace.so")
        program = self.start(WAITS, "read")
        self.assert_refused(self.cudatrace("attach", program.pid, command=[command]), "too old.*GLIBC_9.9.*release")
        self.assert_unharmed(program)

    def test_no_ptrace_rights(self):
        without_rights = ["setpriv", "--bounding-set", "-sys_ptrace"] if os.geteuid() == 0 else []
        program = self.start(WAITS, "private")
        for verb in ("attach", "report"):
            result = self.cudatrace(verb, program.pid, command=[*without_rights, CUDATRACE])
            self.assert_refused(result, "no ptrace rights.*(sudo|SYS_PTRACE)")
        self.assert_unharmed(program)

    def test_another_namespace(self):
        unshare = ["unshare", "--mount"] if os.geteuid() == 0 else ["unshare", "--mount", "--map-root-user"]
        if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode != 0:
            self.skipTest("this machine makes no namespaces")
        program = self.start(*unshare, WAITS, "read")
        self.assert_refused(self.cudatrace("attach", program.pid), f"namespace.*nsenter -m -p -t {program.pid}")
        self.assertIn("wait_in_read", self.cudatrace("report", program.pid).stdout)
        self.assert_unharmed(program)
