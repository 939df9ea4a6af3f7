"""unflip-mpi with real ranks, on this machine's loopback and shared memory."""

import json
import os
import shutil
import signal
import time

import pytest
import small_study
from conftest import BUILD, run
from small_study import await_commit, started, stored_rows

study, results = small_study.study, small_study.results
PROGRAM = BUILD / "unflip-mpi"
pytestmark = pytest.mark.skipif(not (PROGRAM.exists() and shutil.which("mpirun")), reason="built without MPI")

LOCAL = "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
MPIRUN = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", *LOCAL.split()]
STS = "scan model --task sts --data pairs.jsonl"
SHORT = "scan model --data texts.txt --by role"


def ranks(*lines):
    """mpirun's arguments for a rank a line."""
    return MPIRUN + [word for line in lines for word in [":", "-np", "1", PROGRAM, *line.split()]][1:]


def mpirun(study, arguments, status=0):
    return run("mpirun", arguments, status, cwd=study, timeout=120)


def messages(stderr):
    return [line for line in stderr.splitlines() if line.startswith("unflip:")]


def start_ranks(study, folder, line):
    """Two ranks, which leave their process ids in the folder."""
    script = 'echo $$ > "$0/$OMPI_COMM_WORLD_RANK"; exec "$@"'
    return started(
        ["mpirun", *MPIRUN, "-np", 2, "sh", "-c", script, folder, PROGRAM, *line.split()], cwd=study
    )


@pytest.mark.parametrize(
    "line",
    [
        f"{STS} --bits 28-30 --by role,bit --limit 150 --protect none,drop,repair --calibrate texts.txt",
        f"{STS} --bits 23-30 --sites attention --by role,head,bit --margin 1",
        f"{SHORT} --target weights --sites linear --margin 10",
        f"{SHORT} --target weights,activations --sites linear --rate 1e-3 --trials 3 --protect none,repair",
        "eval model --data texts.txt --limit 1",
    ],
    ids=["exact", "sampled", "weights", "rates", "more ranks than work"],
)
def test_ranks_give_the_cells_of_one_process(study, results, line):
    done = mpirun(study, ranks(f"{line} --json", line, f"{line} --threads 2"))
    assert json.loads(done.stdout)["cells"] == results(line)["cells"]


def test_a_killed_rank_ends_the_job_and_the_same_command_resumes(study, results, tmp_path):
    store, line = tmp_path / "run.db", f"{STS} --bits 23-30 --by role,bit --trials 2 --threads 1 --json"
    with start_ranks(study, tmp_path, f"{line} -o {store}") as job:
        await_commit(job, store, 1)
        time.sleep(0.2)
        os.kill(int((tmp_path / "1").read_text()), signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode
    done = mpirun(study, ranks(*[f"{line} -o {store}"] * 2))
    assert json.loads(done.stdout)["cells"] == results(line, "--threads", 2)["cells"]


@pytest.mark.parametrize("who", [["0"], ["1"], ["0", "1"], ["mpirun"]], ids="+".join)
def test_a_signal_stops_the_job(study, tmp_path, who):
    store = tmp_path / "run.db"
    with start_ranks(study, tmp_path, f"{STS} --by role,bit --trials 1000 -o {store}") as job:
        await_commit(job, store)
        for name in who:
            os.kill(job.pid if name == "mpirun" else int((tmp_path / name).read_text()), signal.SIGTERM)
        stderr = job.communicate(timeout=60)[1]
    assert job.returncode and stored_rows(store) > 0
    if who != ["mpirun"]:  # which kills the ranks soon after it has asked them to stop
        assert len(messages(stderr)) == 1 and "the same command resumes" in stderr


@pytest.mark.parametrize(
    "first, second, status, words",
    [
        (SHORT, SHORT.replace("model", "other"), 1, 'rank 1 differs from rank 0 in "model"'),
        (SHORT, f"{SHORT} --limit 59", 1, 'rank 1 differs from rank 0 in "data"'),
        (SHORT, f"{SHORT} --seed 1", 1, 'rank 1 differs from rank 0 in "seed"'),
        (SHORT, SHORT.replace("model", "./absent"), 1, "rank 1: ./absent"),
        (SHORT, f"{SHORT} --data absent.txt", 1, "rank 1: absent.txt"),
        (SHORT.replace("model", "./absent"), SHORT, 1, "unflip: ./absent"),
        (f"{SHORT} -o vocab/run.db", SHORT, 1, "vocab/run.db"),
        (f"{SHORT} --bits 32", f"{SHORT} --bits 32", 2, "unflip: --bits"),
        (f"{SHORT} --log-faults f", f"{SHORT} --log-faults f", 2, "single process"),
        ("embed model", "embed model", 2, "only eval and scan"),
    ],
)
def test_a_rank_that_fails_or_differs_ends_the_job_with_one_message(study, first, second, status, words):
    done = mpirun(study, ranks(first, second), status)
    assert len(messages(done.stderr)) == 1 and words in done.stderr


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_the_plain_command_names_the_right_one(unflip, study, variable):
    assert "unflip-mpi" in unflip(*SHORT.split(), cwd=study, env={variable: "2"}, status=2).stderr
    unflip(*SHORT.split(), cwd=study, env={variable: "1"})
