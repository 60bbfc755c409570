"""Runs a command on every worker of a spot Cloud TPU, and again after each preemption.

    python experiments/launch_tpu.py --name yolo --zone us-west4-a --accelerator v5litepod-16 -- \\
        yolo-jax train resnet18 --data gs://BUCKET/data --workdir gs://BUCKET/runs/a

A TPU that this call created is deleted when it ends, unless --keep is given. One that it found is
left running. docs/tpu.md has the rest.
"""

import json
import shlex
import subprocess
import tarfile
import time
import uuid
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from yolo_jax.cli.main import start
from yolo_jax.errors import UserError

CHECKOUT = Path(__file__).resolve().parents[1]
CODE = "setup.cfg pyproject.toml README.md LICENSE yolo_jax experiments benchmarks"
RUNTIMES = {
    "v4": "tpu-ubuntu2204-base",
    "v5litepod": "v2-alpha-tpuv5-lite",
    "v5p": "v2-alpha-tpuv5",
    "v6e": "v2-alpha-tpuv6e",
}
LOST = ("PREEMPTED", "TERMINATED", "SUSPENDED", "FAILED")
AGAIN = (75, 134, 137, 143, 255)  # asked for; SIGABRT, SIGKILL, SIGTERM; no connection
PAUSE = 30  # seconds
KEEP_ALIVE = ("-oConnectTimeout=15", "-oServerAliveInterval=15")  # or ssh hangs on a lost worker

# The workers' scripts. A job holds `lock` while it lives, so a stale `pid` is never signalled.
STOP = """flock -n lock true && exit
pkill -P $(cat pid)
flock -w 120 lock true || kill -KILL -- -$(cat pid)
flock -w 30 lock true"""
INSTALL = """set -e
rm -rf code; mkdir code; tar -xf code.tar -C code
[ -x uv/bin/uv ] || python3 -m pip install --quiet --upgrade --target uv uv
[ -x venv/bin/python ] || uv/bin/uv venv --quiet --python 3.14 venv
uv/bin/uv pip install --quiet --python venv/bin/python --editable './code[tpu]'"""
# The last `kill` ends the readers that a crashed command leaves behind.
JOB = """(export PATH="$PWD/venv/bin:$PATH" PYTHONUNBUFFERED=1; cd code && exec {command})
echo $? > {attempt}/status; kill -KILL 0"""
# gcloud repeats a script whose connection broke. The second time, this one only follows the log.
RUN = """if mkdir {attempt} 2> /dev/null; then
  (flock 9; setsid bash -c {job} < /dev/null & echo $! > pid) 9> lock > {attempt}/log 2>&1
fi
flock lock true & tail -n +1 -s 0.1 -f --pid $! {attempt}/log
exit $(cat {attempt}/status || echo 75)"""
# gcloud reports only the first worker that failed, whose 75 may hide another's mistake.
MISTAKE = "s=$(cat {attempt}/status) || exit 0; case $s in {again}) ;; *) exit $s; esac"


@dataclass
class Tpu:
    """A node and the queued resource that asks for it, under one name."""

    name: str
    zone: str
    dry_run: bool
    created: bool = False

    def line(self, *words: str) -> list[str]:
        return ["gcloud", "compute", "tpus", *words, f"--zone={self.zone}", "--quiet"]

    def call(self, *words: str) -> int:
        if self.dry_run:
            print(shlex.join(self.line(*words)))
            return 0
        return subprocess.run(self.line(*words), stdin=subprocess.DEVNULL).returncode

    def insist(self, *words: str, tries: int) -> str:
        for left in reversed(range(tries)):
            done = subprocess.run(self.line(*words), stdout=subprocess.PIPE, text=True)
            if done.returncode == 0:
                return done.stdout
            time.sleep(PAUSE if left else 0)
        raise UserError(f"this keeps failing: {shlex.join(self.line(*words))}")

    def find(self, kind: str) -> dict:
        # Unlike `describe`, `list` tells an absent TPU from a failed call.
        listed = json.loads(self.insist(kind, "list", "--format=json", tries=4))
        return next((each for each in listed if each["name"].endswith(f"/{self.name}")), {})

    def state(self) -> str:
        request, node = self.find("queued-resources"), self.find("tpu-vm")
        queued = request.get("state", {}).get("state", "UNSET") if request else "ABSENT"
        if queued == "FAILED":  # the reason goes with the request, which is about to be deleted
            say(f"the request failed: {request['state'].get('failedData')}")
        if not node or queued == "SUSPENDING":
            return queued
        return "MAINTENANCE" if node.get("health") == "UNHEALTHY_MAINTENANCE" else node["state"]

    def delete(self) -> None:
        if self.find("queued-resources"):  # this may be refused until provisioning has ended
            self.insist("queued-resources", "delete", self.name, "--force", tries=20)
        elif self.find("tpu-vm"):
            self.insist("tpu-vm", "delete", self.name, tries=4)
        self.created = False
        say(f"{self.name} is deleted")

    def create(self, flags: list[str]) -> None:
        self.created = True  # beforehand, as the request may outlive a Ctrl-C
        if self.call("queued-resources", "create", self.name, f"--node-id={self.name}", *flags):
            self.created = False
            raise UserError(f"gcloud could not create {self.name}")

    def obtain(self, flags: list[str]) -> bool:
        """Creates or replaces it if need be, and waits. False if it was lost on the way."""
        state = self.state()
        while state in ("SUSPENDING", "DELETING"):
            time.sleep(PAUSE)
            state = self.state()
        if state in LOST:
            self.delete()
        if state in (*LOST, "ABSENT"):
            self.create(flags)
        while (state := self.state()) not in ("READY", "ABSENT", *LOST):
            if state in ("STOPPED", "HIDDEN", "UNKNOWN"):
                raise UserError(f"{self.name} is {state}; start it, delete it or change --name")
            say(f"{self.name} is {state}")
            time.sleep(PAUSE)
        return state == "READY"

    def ssh(self, script: str) -> int:
        script = f"mkdir -p ~/yolo-jax && cd ~/yolo-jax || exit\n{script}"
        flags = [f"--ssh-flag={flag}" for flag in KEEP_ALIVE]
        return self.call("tpu-vm", "ssh", self.name, "--worker=all", *flags, f"--command={script}")

    def run(self, archive: Path, command: tuple[str, ...], attempt: str) -> int:
        job = JOB.format(command=shlex.join(command), attempt=attempt)
        flags = ["--worker=all", *(f"--scp-flag={flag}" for flag in KEEP_ALIVE)]
        return (
            self.ssh(STOP)
            or self.call("tpu-vm", "scp", str(archive), f"{self.name}:yolo-jax/code.tar", *flags)
            or self.ssh(INSTALL)
            or self.ssh(RUN.format(job=shlex.quote(job), attempt=attempt))
        )


def say(message: str) -> None:
    print(f"launch_tpu: {message}", flush=True)


def pack(archive: Path) -> None:
    with tarfile.open(archive, "w") as tar:
        for name in CODE.split():
            tar.add(CHECKOUT / name, name, filter=lambda f: None if "__pycache__" in f.name else f)


def supervise(tpu: Tpu, flags: list[str], command: tuple[str, ...], restarts: int) -> None:
    with TemporaryDirectory() as folder:
        archive = Path(folder) / "code.tar"
        pack(archive)  # once, so that later edits do not reach a restarted run
        for number in range(1, restarts + 2):
            say(f"attempt {number} of at most {restarts + 1}")
            if not tpu.obtain(flags):
                continue
            attempt = f"attempt-{uuid.uuid4().hex[:8]}"
            try:
                if (status := tpu.run(archive, command, attempt)) == 0:
                    return
            except KeyboardInterrupt:
                say("stopping the command, which may save a checkpoint")
                tpu.ssh(STOP)
                raise
            time.sleep(PAUSE)  # the state may lag behind a preemption
            state = tpu.state()
            if state == "READY" and status in AGAIN:
                again = "|".join(map(str, AGAIN))
                status = tpu.ssh(MISTAKE.format(attempt=attempt, again=again)) or status
            if state == "READY" and status not in AGAIN:
                raise UserError(f"status {status} on a healthy TPU; the cause is printed above")
            say(f"status {status}, and {tpu.name} is {state}")
    raise UserError(f"gave up after {restarts} restarts; launch again to resume")


def main(
    command: tuple[str, ...],
    /,
    name: str,
    zone: str,
    accelerator: str,
    runtime: str | None = None,
    service_account: str | None = None,
    restarts: int = 10,
    keep: bool = False,
    dry_run: bool = False,
) -> None:
    if not command or restarts < 0:
        raise UserError("give a command after --, and a --restarts of 0 or more")
    for flag, path in pairwise(part for word in command for part in word.split("=", 1)):
        if flag in ("--workdir", "--out") and not path.startswith("gs://"):
            raise UserError(f"{flag} {path} would vanish with the TPU; give a gs:// path")
    if not (runtime := runtime or RUNTIMES.get(accelerator.partition("-")[0])):
        raise UserError(f"{accelerator} needs a --runtime; {', '.join(RUNTIMES)} have a default")
    flags = ["--spot", f"--accelerator-type={accelerator}", f"--runtime-version={runtime}"]
    flags += [f"--service-account={service_account}"] if service_account else []
    tpu = Tpu(name, zone, dry_run)
    deletion = ("queued-resources", "delete", name, "--force")
    if dry_run:
        tpu.create(flags)
        tpu.run(Path("code.tar"), command, "attempt-1")
        if not keep:
            tpu.call(*deletion)
        return
    try:
        supervise(tpu, flags, command, restarts)
    finally:
        left = True
        try:
            if tpu.created and not keep:
                tpu.delete()
                left = False
        finally:
            if left:
                say(f"{name} was NOT deleted. If it exists, it costs money until you run")
                say(shlex.join(tpu.line(*deletion)))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
